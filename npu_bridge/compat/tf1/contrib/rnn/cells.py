"""The cells that ``tf.nn.rnn_cell`` lacks, other than the variants of the LSTM."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import GRUCell, LayerRNNCell, LSTMStateTuple

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.contrib.rnn.base import Cell, blend, scope_with
from npu_bridge.compat.tf1.contrib.rnn.linear import last_size, linear


class UGRNNCell(Cell):
    """A cell with one gate, which updates its state (Collins, Sohl-Dickstein and Sussillo)."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = tf.tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_units, reuse)
        self._initializer = initializer
        self._forget_bias, self._activation = forget_bias, activation

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with scope_with(self._initializer):
            gate, new = tf.split(linear([inputs, state], 2 * self.state_size, True), 2, axis=1)
        h = blend(tf.sigmoid(gate + self._forget_bias), state, self._activation(new))
        return h, h


class IntersectionRNNCell(Cell):
    """`UGRNNCell` with a second gate, between its input and its output."""

    def __init__(
        self,
        num_units: int,
        num_in_proj: int | None = None,
        initializer: Any = None,
        forget_bias: float = 1.0,
        y_activation: Any = tf.nn.relu,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_units, reuse)
        self._projects, self._initializer = bool(num_in_proj), initializer
        self._forget_bias, self._y_activation = forget_bias, y_activation

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size, width = self.state_size, last_size(inputs.shape)
        with scope_with(self._initializer):
            if width != size:
                if not self._projects:
                    raise ValueError(
                        must_be("Without num_in_proj, the inputs' width", f"{size}", width)
                    )
                with tf.variable_scope("in_projection"):
                    inputs = linear(inputs, size, bias=True)
            keep, h, skip, y = tf.split(linear([inputs, state], 4 * size, bias=True), 4, axis=1)
        output = blend(tf.sigmoid(skip + self._forget_bias), inputs, self._y_activation(y))
        return output, blend(tf.sigmoid(keep + self._forget_bias), state, tf.tanh(h))


class SRUCell(Cell, LayerRNNCell):
    """The simple recurrent unit (Lei et al.), whose gates do not see the state."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, num_units, reuse, name=name, **kwargs)
        self._activation = activation or tf.tanh

    def build(self, inputs_shape: Any) -> None:
        size = self.state_size
        self._kernel = self.add_weight("kernel", [last_size(inputs_shape), 4 * size])
        self._bias = self.add_weight("bias", [2 * size], initializer=tf.zeros_initializer())
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = self.state_size
        new, gates, skipped = tf.split(inputs @ self._kernel, [size, 2 * size, size], axis=1)
        forget, reset = tf.split(tf.sigmoid(gates + self._bias), 2, axis=1)
        c = blend(forget, state, new)
        return blend(reset, self._activation(c), skipped), c


class NASCell(Cell, LayerRNNCell):
    """The cell that Zoph and Le found by architecture search."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        width = num_proj or num_units
        super().__init__(LSTMStateTuple(num_units, width), width, reuse, **kwargs)
        self._num_units = num_units
        self._num_proj = num_proj
        self._use_bias = use_bias

    def build(self, inputs_shape: Any) -> None:
        leaves = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, leaves])
        self.kernel = self.add_weight("kernel", [last_size(inputs_shape), leaves])
        if self._use_bias:
            self.bias = self.add_weight("bias", [leaves], initializer=tf.zeros_initializer())
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            self.projection_weights = self.add_weight("projection_weights", shape)
        self.built = True

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        c, h = state
        from_h = h @ self.recurrent_kernel
        if self._use_bias:
            from_h += self.bias
        x, r = tf.split(inputs @ self.kernel, 8, axis=1), tf.split(from_h, 8, axis=1)
        # A binary tree over eight leaves. The old cell state enters its left half.
        written = tf.tanh(tf.sigmoid(x[0] + r[0]) * tf.nn.relu(x[1] + r[1]))
        gate = tf.tanh(tf.sigmoid(x[2] + r[2]) + tf.nn.relu(x[3] * r[3]))
        c = tf.tanh(written + c) * gate
        right = tf.tanh(tf.tanh(x[4] + r[4]) * tf.sigmoid(x[5] + r[5]))
        right += tf.sigmoid(tf.tanh(x[6] + r[6]) + tf.sigmoid(x[7] + r[7]))
        h = tf.tanh(c * tf.tanh(right))
        if self._num_proj:
            h = h @ self.projection_weights
        return h, LSTMStateTuple(c, h)


class GRUBlockCellV2(GRUCell):
    """``GRUCell`` that also takes its size as `cell_size`."""

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: Any = None,
        name: str = "gru_cell",
    ) -> None:
        if (num_units is None) == (cell_size is None):
            raise ValueError(f"give one of num_units and cell_size, got {num_units}, {cell_size}")
        super().__init__(num_units or cell_size, reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    """``GRUCell`` with older names for its variables."""

    def build(self, inputs_shape: Any) -> None:
        size = self._num_units
        depth = last_size(inputs_shape) + size
        self._gate_kernel = self.add_weight("w_ru", [depth, 2 * size])
        self._gate_bias = self.add_weight("b_ru", [2 * size], initializer=tf.ones_initializer())
        self._candidate_kernel = self.add_weight("w_c", [depth, size])
        self._candidate_bias = self.add_weight("b_c", [size], initializer=tf.zeros_initializer())
        self.built = True
