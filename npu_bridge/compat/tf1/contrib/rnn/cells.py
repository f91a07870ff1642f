"""The cells that ``tf.nn.rnn_cell`` lacks."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import GRUCell, LayerRNNCell, LSTMStateTuple, RNNCell

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM with layer normalisation (Ba et al.) and dropout on the candidate (Semeniuta)."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._activation = activation
        self._layer_norm = layer_norm
        self._norm_gain = norm_gain
        self._norm_shift = norm_shift
        self._keep_prob = dropout_keep_prob
        self._seed = dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        c, h = state
        joined, size = tf.concat([inputs, h], 1), 4 * self._num_units
        gates = joined @ tf.get_variable("kernel", [last_size(joined.shape), size], joined.dtype)
        if not self._layer_norm:
            gates += tf.get_variable("bias", [size], joined.dtype)
        names = ("input", "transform", "forget", "output")
        i, j, f, o = map(self._normalised, tf.split(gates, 4, axis=1), names)
        candidate = self._activation(j)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, self._keep_prob, seed=self._seed)
        c = c * tf.sigmoid(f + self._forget_bias) + tf.sigmoid(i) * candidate
        c = self._normalised(c, "state")
        h = self._activation(c) * tf.sigmoid(o)
        return h, LSTMStateTuple(c, h)

    def _normalised(self, x: tf.Tensor, scope: str) -> tf.Tensor:
        if not self._layer_norm:
            return x
        with tf.variable_scope(scope):
            gamma, beta = (
                tf.get_variable(name, [self._num_units], x.dtype, tf.constant_initializer(value))
                for name, value in (("gamma", self._norm_gain), ("beta", self._norm_shift))
            )
        mean, variance = tf.nn.moments(x, [1], keep_dims=True)
        epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
        return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


class NASCell(LayerRNNCell):
    """The cell that Zoph and Le found by architecture search."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        self._num_units = num_units
        self._num_proj = num_proj
        self._use_bias = use_bias

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units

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
    """``GRUCell`` under another constructor."""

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
