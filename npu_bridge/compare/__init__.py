"""``npu-bridge compare``: names the ops at which two dumps of one model start to differ.

It loads no TensorFlow, and holds only a piece of two tensors at a time.
"""
