"""The command's side of a check: its settings, and the supervision of the job."""
