"""Runs inside a checked script's process: cuts its loops short and watches its steps."""
