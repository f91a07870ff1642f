"""``tf.contrib.util``."""

import tensorflow.compat.v1 as tf

SUBMODULES = {"loader": "tensorflow.python.framework.load_library"}  # For load_op_library.

constant_value = tf.get_static_value
make_ndarray = tf.make_ndarray
make_tensor_proto = tf.make_tensor_proto
