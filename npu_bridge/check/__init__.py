"""``npu-bridge check``: runs a script for a few steps and says what a card would object to.

`supervisor` is the command's side, and `watch` the script's. `sandbox` lies between them, and keeps
the user's files as they are. Importing this loads no TensorFlow.
"""
