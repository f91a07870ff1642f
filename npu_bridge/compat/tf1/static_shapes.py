"""Gives tensors the static shapes that 1.15 inferred and today's TensorFlow leaves open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_nn_ops

from npu_bridge.compat.patches import When, patch, wrap


def _accept_whole_floats(init: Callable[..., None], self: Any, value: Any) -> None:
    """Take ``2.0`` as the size 2, since scripts from Python 2 divide sizes with ``/``."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    init(self, int(value) if is_whole else value)


def _keep_stated_shape(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Take the batch size from ``output_shape``. Today it comes from the input alone."""
    output = stock(*args, **kwargs)
    if tf.is_symbolic_tensor(output) and not output.shape.is_fully_defined():
        stated = tensor_util.constant_value_as_shape(output.op.inputs[0])
        if output.shape.is_compatible_with(stated):  # A conflict is reported when the op runs.
            output.set_shape(stated)
    return output


@patch(
    When.TENSORFLOW_1,
    "`conv2d_backprop_input`, `Dimension`",
    "The first keeps the shape that `output_shape` states; the second takes a size such as `2.0`",
)
def install() -> None:
    wrap(tf.compat.v1.Dimension, "__init__", _accept_whole_floats)
    wrap(gen_nn_ops, "conv2d_backprop_input", _keep_stated_shape)
