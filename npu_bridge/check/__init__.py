"""``npu-bridge check``: runs a script for a few steps and says what a card would object to.

`supervisor` is the command's side, and `watch` the script's. Importing this loads no TensorFlow.
"""
