"""Cells that put an embedding or a projection around another cell."""

from __future__ import annotations

import math
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell
from tf_keras.src.layers.rnn.legacy_cells import RNNCell

from npu_bridge.compat.tf1.contrib.rnn.linear import linear


class _Wrapper(RNNCell):
    def __init__(self, cell: Any, reuse: Any, **sizes: int) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        for name, size in sizes.items():
            if size < 1:
                raise ValueError(f"{name} must be at least 1, got {size}")
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


def _project(x: tf.Tensor, size: int, activation: Any) -> tf.Tensor:
    projected = linear(x, size, bias=True)
    return activation(projected) if activation else projected


class OutputProjectionWrapper(_Wrapper):
    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse, output_size=output_size)
        self._output_size = output_size
        self._activation = activation

    @property
    def output_size(self) -> int:
        return self._output_size

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        output, state = self._cell(inputs, state)
        return _project(output, self._output_size, self._activation), state


class InputProjectionWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse, num_proj=num_proj)
        self._num_proj = num_proj
        self._activation = activation

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        return self._cell(_project(inputs, self._num_proj, self._activation), state)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(
            cell, reuse, embedding_classes=embedding_classes, embedding_size=embedding_size
        )
        self._table_shape = (embedding_classes, embedding_size)
        self._initializer = initializer

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        dtype = tf.nest.flatten(state)[0].dtype
        table = tf.get_variable("embedding", self._table_shape, dtype, initializer)
        return self._cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)
