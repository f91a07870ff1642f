"""Gives tensors the static shapes that 1.15 inferred and today's TensorFlow leaves open."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_nn_ops

from npu_bridge.compat.patches import When, patch, wrap


def _of_whole_floats(init: Callable[..., None], self: Any, value: Any) -> None:
    """Scripts from Python 2 divide sizes with ``/``."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    init(self, int(value) if is_whole else value)


@patch(
    When.TENSORFLOW_1,
    "`conv2d_backprop_input`, `Dimension`",
    "Keep a stated shape, and take a whole float as a size",
)
def install() -> None:
    wrap(tf.compat.v1.Dimension, "__init__", _of_whole_floats)
    transposed_convolution = gen_nn_ops.conv2d_backprop_input

    @functools.wraps(transposed_convolution)
    def conv2d_backprop_input(*args: Any, **kwargs: Any) -> Any:
        """Today the batch size comes from the input alone, even if ``output_shape`` states it."""
        output = transposed_convolution(*args, **kwargs)
        if tf.is_symbolic_tensor(output) and not output.shape.is_fully_defined():
            stated = tensor_util.constant_value_as_shape(output.op.inputs[0])
            if output.shape.is_compatible_with(stated):  # A conflict is reported when the op runs.
                output.set_shape(stated)
        return output

    gen_nn_ops.conv2d_backprop_input = conv2d_backprop_input
