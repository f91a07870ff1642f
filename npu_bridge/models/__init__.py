"""Stored models: reading and converting them, and running them on a device."""
