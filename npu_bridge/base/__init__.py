"""Helpers that every layer uses, and that import no other layer."""
