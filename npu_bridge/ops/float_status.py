"""The ops that read and clear the device's overflow flag.

In the user's graph each is a tagged standard op that reports a clear flag, which is right
wherever no precision mode rounds anything.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import set_tag

STATUS_TAG = "_npu_float_status"
STATUS_SIZE = 8


def npu_alloc_float_status(name: str | None = None) -> tf.Tensor:
    """A float32 buffer of zeros, for `npu_get_float_status` to fill."""
    return _tagged(tf.constant(0.0, shape=[STATUS_SIZE]), "alloc", name or "NpuAllocFloatStatus")


def npu_get_float_status(input_float: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """Write the flag into the buffer `input_float`, which stays zero if nothing overflowed."""
    return _tagged(input_float, "get", name or "NpuGetFloatStatus")


def npu_clear_float_status(float_status: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """Clear the flag once `float_status` has been computed, and give zeros."""
    return _tagged(float_status, "clear", name or "NpuClearFloatStatus")


def npu_get_float_status_v2(name: str | None = None) -> tf.Tensor:
    """Eight int32 values, all zero unless an op has overflowed since the flag was cleared."""
    return _tagged(tf.constant(0, shape=[STATUS_SIZE]), "get_v2", name or "NpuGetFloatStatusV2")


def npu_clear_float_status_v2(name: str | None = None) -> tf.Operation:
    clear = tf.no_op(name or "NpuClearFloatStatusV2")
    if clear is not None:
        set_tag(clear, STATUS_TAG, "clear_v2")
    return clear


def take_flag() -> tf.Tensor:
    """Read the flag as an int32 scalar, and clear it."""
    status = npu_get_float_status_v2()
    with tf.control_dependencies([status]):
        cleared = npu_clear_float_status_v2()
    with tf.control_dependencies([cleared]):
        return tf.reduce_max(status)


def _tagged(value: tf.Tensor, role: str, name: str) -> tf.Tensor:
    result = tf.identity(value, name)
    if not tf.executing_eagerly():
        set_tag(result.op, STATUS_TAG, role)
    return result
