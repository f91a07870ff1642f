"""The vendor's import paths of the collective library."""
