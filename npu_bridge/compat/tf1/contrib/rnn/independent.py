"""Cells in which each unit sees only its own state (Li et al., 2018)."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import LayerRNNCell, LSTMStateTuple

from npu_bridge.compat.tf1.contrib.rnn.base import Cell, blend
from npu_bridge.compat.tf1.contrib.rnn.linear import last_size


class _Independent(Cell, LayerRNNCell):
    #: For each affine map: variable prefix, kernel name, number of gates, initial bias.
    _MAPS: tuple[tuple[str, str, int, float], ...]

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, num_units, reuse, name=name, dtype=dtype)
        self._activation = activation or tf.tanh
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._operands = []
        for prefix, kernel, gates, start in self._MAPS:
            size = gates * self.output_size
            for name, shape, initializer in (
                (kernel, [last_size(inputs_shape), size], self._kernel_initializer),
                ("kernel_u", [1, size], tf.random_uniform_initializer(-1, 1)),
                ("bias", [size], self._bias_initializer or tf.constant_initializer(start)),
            ):
                self._operands.append(
                    self.add_weight(prefix + name, shape, initializer=initializer)
                )
        self.built = True

    def _gates(self, index: int, x: tf.Tensor, h: tf.Tensor) -> list[tf.Tensor]:
        kernel, own, bias = self._operands[3 * index : 3 * index + 3]
        count = self._MAPS[index][2]
        return tf.split(x @ kernel + tf.tile(h, [1, count]) * own + bias, count, axis=1)


class IndRNNCell(_Independent):
    _MAPS = (("", "kernel_w", 1, 0),)

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name=name, dtype=dtype)

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        h = self._activation(*self._gates(0, inputs, state))
        return h, h


class IndyGRUCell(_Independent):
    _MAPS = (("gates/", "kernel_w", 2, 1), ("candidate/", "kernel", 1, 0))

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        reset, keep = map(tf.sigmoid, self._gates(0, inputs, state))
        h = blend(keep, state, self._activation(*self._gates(1, inputs, reset * state)))
        return h, h


class IndyLSTMCell(_Independent):
    _MAPS = (("", "kernel_w", 4, 0),)

    def __init__(self, num_units: int, forget_bias: float = 1.0, *args: Any, **kwargs: Any) -> None:
        super().__init__(num_units, *args, **kwargs)
        self._forget_bias = forget_bias

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self.output_size, self.output_size)

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        c, h = state
        i, j, f, o = self._gates(0, inputs, h)
        c = c * tf.sigmoid(f + self._forget_bias) + tf.sigmoid(i) * self._activation(j)
        h = self._activation(c) * tf.sigmoid(o)
        return h, LSTMStateTuple(c, h)
