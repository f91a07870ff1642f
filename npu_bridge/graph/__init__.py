"""What a graph says, read without running it: nodes, ops, functions, and walks over them.

Nothing here changes a user's graph or knows of devices.
"""
