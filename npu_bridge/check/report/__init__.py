"""Findings and their report: how they are made, sent to the command and written out."""
