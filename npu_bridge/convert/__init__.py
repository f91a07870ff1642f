"""``npu-bridge convert``: ports TensorFlow source to the adapter. It runs none of it.

`project` reads and writes the files, `targets` chooses each one's adapter, `source` ports one, and
`rules` says what becomes of a call.
"""
