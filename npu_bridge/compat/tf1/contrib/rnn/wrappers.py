"""Cells that put an embedding, a projection, a highway or attention around another cell."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell
from tf_keras.src.layers.rnn.legacy_cells import RNNCell

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size, linear


class _Wrapper(RNNCell):
    def __init__(self, cell: Any, reuse: Any, **sizes: int) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        for name, size in sizes.items():
            if size < 1:
                raise ValueError(f"{name} must be at least 1, got {size}")
        self._cell = cell

    state_size = property(attrgetter("_cell.state_size"))
    output_size = property(attrgetter("_cell.output_size"))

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

    output_size = property(attrgetter("_output_size"))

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


class CompiledWrapper(_Wrapper):
    """Runs the cell unchanged. In 1.15 it asked for XLA, which changed no result."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        super().__init__(cell, None)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        return self._cell(inputs, state, scope=scope)


class HighwayWrapper(_Wrapper):
    """Gates between a cell's input and its output (Srivastava, Greff and Schmidhuber)."""

    def __init__(
        self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell, None)
        self._is_coupled, self._carry_bias = couple_carry_transform_gates, carry_bias_init

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> tuple[Any, Any]:
        outputs, state = self._cell(inputs, state, scope=scope)
        return tf.nest.map_structure(self._mix, inputs, outputs), state

    def _mix(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        x.shape.assert_is_compatible_with(y.shape)
        size = last_size(x.shape)

        def gate(name: str, start: float) -> tf.Tensor:
            kernel = tf.get_variable(f"{name}_w", [size, size])
            bias = tf.get_variable(f"{name}_b", [size], initializer=tf.constant_initializer(start))
            return tf.sigmoid(x @ kernel + bias)

        carry = gate("carry", self._carry_bias)
        return carry * x + y * (
            1 - carry if self._is_coupled else gate("transform", -self._carry_bias)
        )


class AttentionCellWrapper(_Wrapper):
    """Lets a cell attend to its last `attn_length` outputs.

    The state is the cell's own, what it last attended to, and those outputs in one row.
    """

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse, attn_length=attn_length)
        if tf.nest.is_nested(cell.state_size) and not state_is_tuple:
            raise ValueError(
                f"state_is_tuple must be set for a cell whose state is {cell.state_size}"
            )
        self._length, self._size = attn_length, attn_size or cell.output_size
        self._key_size, self._input_size = attn_vec_size or self._size, input_size
        self._state_is_tuple = state_is_tuple

    zero_state = RNNCell.zero_state

    @property
    def state_size(self) -> Any:
        return self._sizes() if self._state_is_tuple else sum(self._sizes())

    output_size = property(attrgetter("_size"))

    def _sizes(self) -> tuple[Any, int, int]:
        return self._cell.state_size, self._size, self._size * self._length

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        inner, context, past = state if self._state_is_tuple else tf.split(state, self._sizes(), 1)
        inputs = linear([inputs, context], self._input_size or last_size(inputs.shape), bias=True)
        output, inner = self._cell(inputs, inner)
        memory = tf.reshape(past, [-1, self._length, self._size])
        with tf.variable_scope("attention"):
            kernel = tf.get_variable("attn_w", [1, 1, self._size, self._key_size])
            scorer = tf.get_variable("attn_v", [self._key_size])
            query = linear(inner, self._key_size, bias=True)
        scores = tf.reduce_sum(scorer * tf.tanh(memory @ kernel[0, 0] + query[:, None]), 2)
        context = tf.reduce_sum(tf.nn.softmax(scores)[..., None] * memory, 1)
        with tf.variable_scope("attn_output_projection"):
            output = linear([output, context], self._size, bias=True)
        state = inner, context, tf.concat([past[:, self._size :], output], 1)
        return output, state if self._state_is_tuple else tf.concat(state, 1)
