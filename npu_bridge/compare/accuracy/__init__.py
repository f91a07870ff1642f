"""Where 16 bits go wrong, for ``check`` and ``compare`` alike. Nothing here imports TensorFlow.

`difference` measures two forms of a tensor, `trace` holds those of a step with its graph, `blame`
finds the ops at which they start, and `mixlist` writes the file that keeps those in float32.
"""
