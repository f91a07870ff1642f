"""``npu-bridge convert``: ports TensorFlow 1 source to the adapter. It runs none of it.

`project` reads and writes the files, `source` ports one, and `rules` says what becomes of a call.
"""
