"""Decides which part runs what: stages first, then tensor ranks, then replicas."""
