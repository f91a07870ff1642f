"""Finds the ops at which 16-bit types lose accuracy, for ``check`` and ``compare``.

`difference` measures two forms of a tensor, `trace` holds those of a step with its graph, `blame`
finds the ops at which they start, and `mixlist` writes the file that keeps those in float32.
Nothing here imports TensorFlow.
"""
