"""Runs a model on arrays or on files. ``msame`` and ``ais_bench`` are its fronts."""
