"""``tf.contrib.framework``."""

# ruff: noqa: F401
from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework.smart_cond import smart_cond, smart_constant_value
from tensorflow.python.ops.confusion_matrix import remove_squeezable_dimensions
from tensorflow.python.util import nest
from tensorflow.python.util.deprecation import deprecated, deprecated_arg_values, deprecated_args
from tf_slim.ops.arg_scope import *  # noqa: F403
from tf_slim.ops.framework_ops import get_name_scope
from tf_slim.ops.variables import *  # noqa: F403

SUBMODULES = {
    "python.framework": __name__,
    "python.framework.checkpoint_utils": __name__,
    "python.framework.tensor_util": __name__,
    "python.ops": __name__,
    "python.ops.arg_scope": "tf_slim.ops.arg_scope",
    "python.ops.audio_ops": "tensorflow.python.ops.gen_audio_ops",
    "python.ops.ops": __name__,
    "python.ops.variables": ("tf_slim.ops.variables", __name__),
}

assert_global_step = tf.train.assert_global_step
get_global_step = tf.train.get_global_step
init_from_checkpoint = tf.train.init_from_checkpoint
list_variables = tf.train.list_variables
load_checkpoint = tf.train.load_checkpoint
load_variable = tf.train.load_variable


def with_shape(expected_shape: Any, tensor: Any) -> tf.Tensor:
    """Return `tensor`, checked against a shape: now if the sizes are known, or else when run."""
    tensor = tf.convert_to_tensor(tensor)
    if not tf.is_tensor(expected_shape):
        return tf.ensure_shape(tensor, expected_shape)
    actual = tf.shape(tensor, out_type=expected_shape.dtype)
    # Comparing the ranks as well keeps a shape of rank one from being broadcast.
    same_rank = tf.assert_equal(tf.size(expected_shape), tf.size(actual), message="Wrong rank")
    with tf.control_dependencies([same_rank]):
        same_sizes = tf.assert_equal(expected_shape, actual, message="Wrong shape")
    with tf.control_dependencies([same_sizes]):
        return tf.identity(tensor)


def with_same_shape(expected_tensor: Any, tensor: Any) -> tf.Tensor:
    expected = tf.convert_to_tensor(expected_tensor)
    known = expected.shape.is_fully_defined()
    return with_shape(expected.shape if known else tf.shape(expected), tensor)
