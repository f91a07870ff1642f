"""What the cells of this package share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import RNNCell

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size


class Cell(RNNCell):
    """A cell whose sizes are known when it is made."""

    def __init__(self, state_size: Any, output_size: Any, reuse: Any, **kwargs: Any) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        # Kept in a function, since Keras would replace a stored tuple by its own type.
        self._get_sizes: Callable[[], Any] = lambda: (state_size, output_size)

    @property
    def state_size(self) -> Any:
        return self._get_sizes()[0]

    @property
    def output_size(self) -> Any:
        return self._get_sizes()[1]


def blend(share: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return share * first + (1 - share) * second


def clipped(x: tf.Tensor, bound: float | None) -> tf.Tensor:
    return x if bound is None else tf.clip_by_value(x, -bound, bound)


def normalised(x: tf.Tensor, scope: str, start: tuple[float, float] | None) -> tf.Tensor:
    """Apply layer normalisation, with `start` as the first gain and shift, unless it is None."""
    if start is None:
        return x
    with tf.variable_scope(scope):
        gamma, beta = (
            tf.get_variable(name, [last_size(x.shape)], x.dtype, tf.constant_initializer(value))
            for name, value in zip(("gamma", "beta"), start, strict=True)
        )
    mean, variance = tf.nn.moments(x, [1], keep_dims=True)
    epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


def scope_with(initializer: Any) -> Any:
    """Enter the current variable scope again, with a cell's `initializer` if it has one."""
    return tf.variable_scope(tf.get_variable_scope(), initializer=initializer)
