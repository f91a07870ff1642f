"""``npu-bridge compare``: names the ops at which two dumps of one model part ways.

It loads no TensorFlow, and holds only a piece of two tensors at a time.
"""
