"""Ranks, their groups, and the collectives among them."""
