"""Packages that the launcher provides to scripts, unless the real ones are installed."""
