"""Session hooks."""
