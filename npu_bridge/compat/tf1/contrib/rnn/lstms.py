"""Variants of the LSTM, with the arguments and variables that they had in 1.15."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import LSTMStateTuple

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.contrib.rnn.base import Cell, blend, clipped, normalised, scope_with
from npu_bridge.compat.tf1.contrib.rnn.linear import last_size, linear

Step = tuple[tf.Tensor, Any]
_GATES = ("input", "transform", "forget", "output")


class _LSTM(Cell):
    def __init__(self, num_units: int, num_proj: int | None, reuse: Any, **kwargs: Any) -> None:
        width = num_proj or num_units
        super().__init__(LSTMStateTuple(num_units, width), width, reuse, **kwargs)
        self._num_units, self._num_proj = num_units, num_proj

    def _gate(self, gate: tf.Tensor, name: str, c: tf.Tensor) -> tf.Tensor:
        """The gate's activation. With peepholes, it also sees the cell state."""
        if self._use_peepholes:
            gate += tf.get_variable(name, [self._num_units], c.dtype) * c
        return tf.sigmoid(gate)

    def _projected(self, h: tf.Tensor, bound: float | None = None) -> tf.Tensor:
        if not self._num_proj:
            return h
        with tf.variable_scope("projection"):
            return clipped(linear(h, self._num_proj, bias=False), bound)


class LayerNormBasicLSTMCell(_LSTM):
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
        super().__init__(num_units, None, reuse)
        self._forget_bias, self._activation = forget_bias, activation
        self._norm = (norm_gain, norm_shift) if layer_norm else None
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        c, h = state
        size = 4 * self._num_units
        gates = linear([inputs, h], size, bias=False)
        if self._norm is None:
            gates += tf.get_variable("bias", [size], gates.dtype)
        i, j, f, o = map(normalised, tf.split(gates, 4, axis=1), _GATES, [self._norm] * 4)
        candidate = self._activation(j)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, self._keep_prob, seed=self._seed)
        c = c * tf.sigmoid(f + self._forget_bias) + tf.sigmoid(i) * candidate
        c = normalised(c, "state", self._norm)
        h = self._activation(c) * tf.sigmoid(o)
        return h, LSTMStateTuple(c, h)


class LayerNormLSTMCell(_LSTM):
    """``LSTMCell`` with optional layer normalisation."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        forget_bias: float = 1.0,
        activation: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_proj, reuse)
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._proj_clip = cell_clip, proj_clip
        self._forget_bias, self._activation = forget_bias, activation or tf.tanh
        self._norm = (norm_gain, norm_shift) if layer_norm else None

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        c, h = state
        with scope_with(self._initializer):
            gates = linear([inputs, h], 4 * self._num_units, bias=False)
            bias = _zeros("bias", gates)  # Checkpoints have it even where it is not used.
            gates = gates if self._norm else gates + bias
            i, j, f, o = map(normalised, tf.split(gates, 4, axis=1), _GATES, [self._norm] * 4)
            kept = self._gate(f + self._forget_bias, "w_f_diag", c) * c
            c = kept + self._gate(i, "w_i_diag", c) * self._activation(j)
            c = clipped(normalised(c, "state", self._norm), self._cell_clip)
            h = self._gate(o, "w_o_diag", c) * self._activation(c)
            h = self._projected(h, self._proj_clip)
        return h, LSTMStateTuple(c, h)


class CoupledInputForgetGateLSTMCell(_LSTM):
    """An LSTM whose input gate is 1 less its forget gate (Greff et al.).

    As on 1.15, `initializer` has no effect.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = tf.tanh,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(num_units, num_proj, reuse)
        self._use_peepholes, self._proj_clip = use_peepholes, proj_clip
        self._unit_shards, self._proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._activation = forget_bias, activation
        self._state_is_tuple = state_is_tuple
        self._norm = (norm_gain, norm_shift) if layer_norm else None

    @property
    def state_size(self) -> Any:
        return super().state_size if self._state_is_tuple else sum(super().state_size)

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        c, h = state if self._state_is_tuple else tf.split(state, list(super().state_size), 1)
        gates = _sharded_product(
            "W", tf.concat([inputs, h], 1), 3 * self._num_units, self._unit_shards
        )
        bias = _zeros("B", gates)
        gates = gates if self._norm else gates + bias
        j, f, o = map(normalised, tf.split(gates, 3, axis=1), _GATES[1:], [self._norm] * 3)
        c = blend(self._gate(f + self._forget_bias, "W_F_diag", c), c, self._activation(j))
        c = normalised(c, "state", self._norm)
        h = self._gate(o, "W_O_diag", c) * self._activation(c)
        if self._num_proj:
            h = _sharded_product("W_P", h, self._num_proj, self._proj_shards)
            h = clipped(h, self._proj_clip)
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else tf.concat([c, h], 1)


class GLSTMCell(_LSTM):
    """An LSTM whose kernel is a block for each group of units (Kuchaiev and Ginsburg)."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Any = tf.tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_proj, reuse)
        for name, size in (("num_units", num_units), ("num_proj", num_proj or 0)):
            if size % number_of_groups:
                raise ValueError(must_be(name, f"divisible by {number_of_groups} groups", size))
        self._groups, self._initializer = number_of_groups, initializer
        self._forget_bias, self._activation = forget_bias, activation

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        c, h = state
        groups = []
        for index, parts in enumerate(
            zip(*(tf.split(x, self._groups, 1) for x in (inputs, h)), strict=True)
        ):
            with tf.variable_scope(f"group{index}", initializer=self._initializer):
                groups.append(
                    tf.split(linear(parts, 4 * self._num_units // self._groups, False), 4, 1)
                )
        gates = (tf.concat(parts, 1) for parts in zip(*groups, strict=True))
        i, j, f, o = (x + _zeros(f"bias_{n}", x) for n, x in zip("ijfo", gates, strict=True))
        c = tf.sigmoid(f + self._forget_bias) * c + tf.sigmoid(i) * tf.tanh(j)
        h = self._projected(tf.sigmoid(o) * self._activation(c))
        return h, LSTMStateTuple(c, h)


class PhasedLSTMCell(_LSTM):
    """An LSTM whose units each update in a part of their own period (Neil, Pfeiffer and Liu).

    Its input is a pair: the times, [batch, 1], and the features.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        leak: Any = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, None, reuse, autocast=False)  # Times may need float64.
        self._use_peepholes, self._leak = use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._log_periods = math.log(period_init_min), math.log(period_init_max)

    def call(self, inputs: Any, state: Any) -> Step:
        (time, x), (c, h), size = inputs, state, self._num_units

        def affine(scope: str, gates: int, seen: tf.Tensor | None = None) -> tf.Tensor:
            more = [seen] if self._use_peepholes and seen is not None else []
            with tf.variable_scope(scope):
                return linear([x, h, *more], gates * size, bias=True)

        i, f = tf.split(tf.sigmoid(affine("mask_gates", 2, c)), 2, axis=1)
        new_c = f * c + i * tf.tanh(affine("new_input", 1))
        new_h = tf.tanh(new_c) * tf.sigmoid(affine("output_gate", 1, new_c))
        time_gate = self._time_gate(time)
        h = blend(time_gate, new_h, h)
        return h, LSTMStateTuple(blend(time_gate, new_c, c), h)

    def _time_gate(self, time: tf.Tensor) -> tf.Tensor:
        shape = [self._num_units]

        def draw_periods(shape: Any, dtype: Any, partition_info: Any = None) -> tf.Tensor:
            return tf.exp(tf.random_uniform(shape, *self._log_periods, dtype))

        period = tf.get_variable("period", shape, initializer=draw_periods)
        phases = tf.random_uniform_initializer(0.0, period.initial_value)
        phase = tf.get_variable("phase", shape, initializer=phases)
        start = tf.constant_initializer(self._ratio_on)
        on = tf.get_variable("ratio_on", shape, None, start, trainable=self._trainable_ratio_on)
        since, length = time - tf.cast(phase, time.dtype), tf.cast(period, time.dtype)
        # The whole periods that have passed carry no gradient.
        progress = tf.cast((since + tf.stop_gradient(since % length - since)) / length, tf.float32)
        rising = 2 * progress / on
        return tf.where(progress < on, tf.minimum(rising, 2 - rising), self._leak * progress)


class ConvLSTMCell(Cell):
    """An LSTM over images or volumes, with convolutions for its products (Shi et al.).

    As on 1.15, `initializers` has no effect.
    """

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        if len(input_shape) != conv_ndims + 1:
            raise ValueError(
                must_be("input_shape", f"{conv_ndims} sizes and the channels", input_shape)
            )
        *space, depth = input_shape
        state = tf.TensorShape([*space, output_channels])
        output = tf.TensorShape([*space, output_channels + (depth if skip_connection else 0)])
        super().__init__(LSTMStateTuple(state, state), output, None, name=name)
        self._output_channels, self._kernel_shape = output_channels, tuple(kernel_shape)
        self._use_bias, self._skip_connection = use_bias, skip_connection
        self._forget_bias = forget_bias

    def call(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> Step:
        c, h = state
        joined = tf.concat([inputs, h], -1)
        shape = [*self._kernel_shape, last_size(joined.shape), 4 * self._output_channels]
        gates = tf.nn.convolution(joined, tf.get_variable("kernel", shape, joined.dtype), "SAME")
        if self._use_bias:
            gates += _zeros("biases", gates)
        i, j, f, o = tf.split(gates, 4, axis=-1)
        c = tf.sigmoid(f + self._forget_bias) * c + tf.sigmoid(i) * tf.tanh(j)
        h = tf.tanh(c) * tf.sigmoid(o)
        if self._skip_connection:
            h = tf.concat([h, inputs], -1)
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(3, name=name, **kwargs)


def _zeros(name: str, like: tf.Tensor) -> tf.Variable:
    return tf.get_variable(name, [last_size(like.shape)], like.dtype, tf.zeros_initializer())


def _sharded_product(name: str, x: tf.Tensor, width: int, shards: int) -> tf.Tensor:
    """`x` times a kernel whose rows are spread over `shards` variables."""
    rows, spare = divmod(last_size(x.shape), shards)
    if not rows:
        raise ValueError(must_be(f"The shards of {name}", f"at most its {spare} rows", shards))
    shapes = ([rows + (index < spare), width] for index in range(shards))
    return x @ tf.concat(
        [tf.get_variable(f"{name}_{k}", s, x.dtype) for k, s in enumerate(shapes)], 0
    )
