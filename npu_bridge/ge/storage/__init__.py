"""Graphs and weights on disk. docs/sharding.md gives the format."""
