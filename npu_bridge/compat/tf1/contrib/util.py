"""``tf.contrib.util``."""

SUBMODULES = {"loader": "tensorflow.python.framework.load_library"}  # For load_op_library.
