"""Holds the emulator against the files that real cards and their compiler left in the ModelZoo."""
