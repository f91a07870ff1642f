"""Makes today's libraries look like those of 2020. It knows nothing of NPUs."""
