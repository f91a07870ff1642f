"""Packages that scripts assume. The launcher gives each, unless the real one is installed."""
