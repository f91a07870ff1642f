"""Keeps a checked script from changing the user's files, without its noticing."""
