"""Benchmarks, each of the product against its peers in one run: ``make bench``."""
