"""The command's side of a check: it reads the settings, starts the job and ends it."""
