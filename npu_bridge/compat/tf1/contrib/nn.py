"""``tf.contrib.nn``."""

from tensorflow.python.ops.nn_ops import conv1d_transpose, nth_element

__all__ = ["conv1d_transpose", "nth_element"]
