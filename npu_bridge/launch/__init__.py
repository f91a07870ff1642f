"""Starts scripts and ranks, in interpreters that are prepared for them."""
