"""The affine map that hand-written cells build on."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show


class Linear:
    """``concat(args, 1) @ kernel + bias``, with both variables in the current variable scope."""

    def __init__(
        self,
        args: Any,
        output_size: int,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        parts = tf.nest.flatten(args)
        if not parts or any(part is None for part in parts):
            raise ValueError(f"args must be a tensor or a list of tensors, got {show(args)}")
        shapes = [part.shape for part in parts]
        if any(shape.rank != 2 or shape.as_list()[1] is None for shape in shapes):
            raise ValueError(f"args must be matrices of known width, got the shapes {shapes}")
        width, dtype = sum(int(shape[1]) for shape in shapes), parts[0].dtype.base_dtype
        self._weights = tf.get_variable("kernel", [width, output_size], dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with tf.variable_scope(tf.get_variable_scope()) as scope:
                scope.set_partitioner(None)
                initializer = bias_initializer or tf.zeros_initializer()
                self._biases = tf.get_variable("bias", [output_size], dtype, initializer)

    def __call__(self, args: Any) -> tf.Tensor:
        product = tf.matmul(tf.concat(tf.nest.flatten(args), 1), self._weights)
        return product if self._biases is None else tf.nn.bias_add(product, self._biases)


def linear(
    args: Any,
    output_size: int,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> tf.Tensor:
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


def last_size(shape: Any) -> int:
    """The width of a cell's input, which its kernel's shape depends on."""
    shape = tf.TensorShape(shape)
    if not shape.rank or shape.as_list()[-1] is None:
        raise ValueError(f"inputs must have a known last size, got the shape {shape}")
    return int(shape[-1])
