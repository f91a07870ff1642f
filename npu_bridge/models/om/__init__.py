"""Offline models: what ``atc`` is told of a graph, and the ``.om`` file that keeps both.

Nothing here imports TensorFlow. Every refusal is a `ValueError`.
"""
