"""The rewrites of a graph. `engine/pipeline.py` has their order, and the rules that they keep."""
