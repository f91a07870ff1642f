"""The device's recurrent layers. They are ``tf.layers`` layers, so TensorFlow 1 must be on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.ops.floats import check_rank, check_shape, to_type
from npu_bridge.ops.layers import recurrent

DYNAMIC_RNN_UNIDIRECTION = "UNIDIRECTIONAL"
DYNAMIC_RNN_BIDIRECTION = "BIDIRECTIONAL"
DYNAMIC_RNN_REDIRECTIONAL = "REDIRECTIONAL"

_DIRECTIONS = (DYNAMIC_RNN_UNIDIRECTION, DYNAMIC_RNN_BIDIRECTION, DYNAMIC_RNN_REDIRECTIONAL)
_BATCH_IF_UNKNOWN = 16

# Keras would have AutoGraph rewrite each `call` and all that it calls, which is slow.
_as_written = tf.autograph.experimental.do_not_convert

Tensors = Sequence[tf.Tensor]
# From sequences, initial states and weights to sequences. The leading results are the states.
Recurrence = Callable[[Tensors, Tensors, Tensors], Tensors]


def _check_choice(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, got {show(value)}")


class _DynamicLayer(tf.layers.Layer):
    """The base of the recurrent layers. It handles layout, directions and lengths, in float32."""

    def __init__(
        self,
        hidden_size: int,
        dtype: Any,
        direction: str,
        cell_depth: int,
        keep_prob: float,
        cell_clip: float,
        num_proj: int,
        time_major: bool,
        activation: str,
        is_training: bool,
    ) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be at least 1, got {hidden_size}")
        _check_choice("dtype", tf.as_dtype(dtype).name, "float16", "bfloat16", "float32")
        _check_choice("direction", direction, *_DIRECTIONS)
        _check_choice("cell_depth", cell_depth, 1)
        _check_choice("keep_prob", keep_prob, 1.0)
        _check_choice("num_proj", num_proj, 0)
        _check_choice("activation", activation, "tanh")
        super().__init__(dtype=dtype)
        self.hidden_size = int(hidden_size)
        self.direction = direction
        self.cell_depth = cell_depth
        self.keep_prob = keep_prob
        self.cell_clip = cell_clip
        self.num_proj = num_proj
        self.time_major = time_major
        self.activation = activation
        self.is_training = is_training

    def build(self, input_shape: Any) -> None:
        shape = tf.TensorShape(input_shape)
        if shape.rank != 3 or shape.as_list()[2] is None:
            raise ValueError(f"x must have three axes and a known last size, got {shape}")
        steps, batch, input_size = shape.as_list()
        if not self.time_major:
            steps, batch = batch, steps
        self._add_weights(input_size)
        # Nothing reads it. It is here so that checkpoints have the vendor's variables.
        self.add_weight(
            "dynamicbase/seq_length",
            [batch or _BATCH_IF_UNKNOWN],
            tf.int32,
            tf.constant_initializer(steps or 0),
            trainable=False,
        )
        self.built = True

    def _add_weights(self, input_size: int) -> None:
        raise NotImplementedError

    def _add_directed(self, name: str, shape: list[int], initializer: Any) -> Any:
        leading = [2] if self.direction == DYNAMIC_RNN_BIDIRECTION else []
        return self.add_weight(name, leading + shape, self.dtype, initializer)

    def _run(
        self,
        recurrence: Recurrence,
        sequences: Sequence[Any],
        states: dict[str, Any],
        weights: Sequence[Any],
        seq_length: Any,
    ) -> tuple[tf.Tensor, ...]:
        sequences = [self._swap_layout(to_type(x, tf.float32)) for x in sequences]
        weights = [to_type(weight, tf.float32) for weight in weights]
        initial = [self._initial_state(*named, sequences[0]) for named in states.items()]
        if seq_length is not None:
            seq_length = to_type(seq_length, tf.int32)
            check_shape("seq_length", seq_length, sequences[0].shape[1:2])
            seq_length = tf.clip_by_value(seq_length, 0, tf.shape(sequences[0])[0])

        def one_direction(index: int, weights: Tensors, backward: bool) -> list[tf.Tensor]:
            def ordered(x: tf.Tensor) -> tf.Tensor:
                return _reverse(x, seq_length) if backward else x

            starts = [state[index] for state in initial]
            results = list(recurrence([ordered(x) for x in sequences], starts, weights))
            if seq_length is not None:
                for k, start in enumerate(starts):
                    results[k] = _hold_after_end(results[k], start, seq_length)
            for result in results:
                result.set_shape(sequences[0].shape[:2].concatenate([self.hidden_size]))
            return [tf.cast(self._swap_layout(ordered(y)), self.dtype) for y in results]

        if self.direction != DYNAMIC_RNN_BIDIRECTION:
            return tuple(one_direction(0, weights, self.direction == DYNAMIC_RNN_REDIRECTIONAL))
        directions = [
            one_direction(k, [weight[k] for weight in weights], backward=k == 1) for k in (0, 1)
        ]
        return tuple(tf.stack(pair) for pair in zip(*directions, strict=True))

    def _swap_layout(self, sequence: tf.Tensor) -> tf.Tensor:
        return sequence if self.time_major else tf.transpose(sequence, [1, 0, 2])

    def _initial_state(self, name: str, given: Any, x: tf.Tensor) -> tf.Tensor:
        directions = 2 if self.direction == DYNAMIC_RNN_BIDIRECTION else 1
        if given is None:
            return tf.zeros([directions, tf.shape(x)[1], self.hidden_size])
        state = to_type(given, tf.float32)
        if directions == 1 and state.shape.rank == 2:
            state = state[None]
        check_shape(name, state, [directions, x.shape[1], self.hidden_size])
        return state


def _reverse(sequence: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return tf.reverse(sequence, [0])
    return tf.reverse_sequence(sequence, lengths, seq_axis=0, batch_axis=1)


def _hold_after_end(states: tf.Tensor, initial: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Repeat each row's last state from its length on."""
    last = tf.gather_nd(
        tf.concat([initial[None], states], 0), tf.stack([lengths, tf.range(tf.size(lengths))], 1)
    )
    is_live = tf.range(tf.shape(states)[0])[:, None, None] < lengths[:, None]
    return tf.where_v2(is_live, states, last)


class DynamicRNN(_DynamicLayer):
    """An LSTM over a whole sequence. A call returns y, h, c, i, j, f, o and tanh(c) per step."""

    def __init__(
        self,
        hidden_size: int,
        dtype: Any,
        cell_type: str = "LSTM",
        direction: str = DYNAMIC_RNN_UNIDIRECTION,
        cell_depth: int = 1,
        use_peephole: bool = False,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        forget_bias: float = 0.0,
        is_training: bool = True,
    ) -> None:
        _check_choice("cell_type", cell_type, "LSTM")
        _check_choice("use_peephole", use_peephole, False)
        shared = (cell_depth, keep_prob, cell_clip, num_proj, time_major, activation, is_training)
        super().__init__(hidden_size, dtype, direction, *shared)
        self.cell_type = cell_type
        self.use_peephole = use_peephole
        self.forget_bias = forget_bias

    def _add_weights(self, input_size: int) -> None:
        size = self.hidden_size
        glorot = tf.glorot_uniform_initializer(seed=10)
        self._w = self._add_directed("dynamicrnn/w", [input_size + size, 4 * size], glorot)
        self._b = self._add_directed("dynamicrnn/b", [4 * size], tf.zeros_initializer())

    @_as_written
    def call(
        self,
        x: Any,
        seq_length: Any = None,
        init_h: Any = None,
        init_c: Any = None,
        weight: Any = None,
        bias: Any = None,
    ) -> tuple[tf.Tensor, ...]:
        def lstm(sequences: Tensors, states: Tensors, weights: Tensors) -> Tensors:
            (h, c), (w, b) = states, weights
            return recurrent.lstm(sequences[0], h, c, w, b, self.forget_bias, self.cell_clip)

        weights = (_given_or("weight", weight, self._w), _given_or("bias", bias, self._b))
        steps = self._run(lstm, [x], {"init_h": init_h, "init_c": init_c}, weights, seq_length)
        return (steps[0], *steps)


def _given_or(name: str, given: Any, own: Any) -> Any:
    if given is None:
        return own
    tensor = to_type(given, tf.float32)
    check_shape(name, tensor, own.shape)
    return tf.ensure_shape(tensor, own.shape)


class _GRULayer(_DynamicLayer):
    _variable_prefix: str

    def __init__(
        self,
        hidden_size: int,
        dtype: Any,
        direction: str = DYNAMIC_RNN_UNIDIRECTION,
        cell_depth: int = 1,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        gate_order: str = "zrh",
        reset_after: bool = True,
        is_training: bool = True,
    ) -> None:
        _check_choice("gate_order", gate_order, "zrh", "rzh")
        if cell_clip > 0:
            raise ValueError(f"cell_clip must be off (-1), as a GRU has no cell, got {cell_clip}")
        shared = (cell_depth, keep_prob, cell_clip, num_proj, time_major, activation, is_training)
        super().__init__(hidden_size, dtype, direction, *shared)
        self.gate_order = gate_order
        self.reset_after = reset_after

    def _add_weights(self, input_size: int) -> None:
        size = self.hidden_size
        uniform = tf.random_uniform_initializer(-(size**-0.5), size**-0.5)
        shapes = ([input_size, 3 * size], [size, 3 * size], [3 * size], [3 * size])
        self._gru_weights = [
            self._add_directed(f"{self._variable_prefix}/{name}", shape, uniform)
            for name, shape in zip(recurrent.GRUWeights._fields, shapes, strict=True)
        ]

    def _steps(self, sequences: Sequence[Any], seq_length: Any, init_h: Any) -> recurrent.GRUSteps:
        def gru(sequences: Tensors, states: Tensors, weights: Tensors) -> Tensors:
            x, *attention = sequences
            named = recurrent.GRUWeights(*weights)
            return recurrent.gru(x, states[0], named, self.gate_order, self.reset_after, *attention)

        steps = self._run(gru, sequences, {"init_h": init_h}, self._gru_weights, seq_length)
        return recurrent.GRUSteps(*steps)


class DynamicGRUV2(_GRULayer):
    """A GRU over a whole sequence. A call returns y, h, update, reset, new and hidden_new."""

    _variable_prefix = "dynamicgruv2"

    @_as_written
    def call(self, x: Any, seq_length: Any = None, init_h: Any = None) -> tuple[tf.Tensor, ...]:
        steps = self._steps([x], seq_length, init_h)
        return steps.h, steps.h, steps.update, steps.reset, steps.new, steps.hidden_new


class DynamicAUGRU(_GRULayer):
    """A GRU whose update gate is scaled by attention.

    A call returns y, h, update, update_att, reset, new and hidden_new.
    """

    _variable_prefix = "dynamicaugru"

    @_as_written
    def call(
        self, x: Any, weight_att: Any, seq_length: Any = None, init_h: Any = None
    ) -> tuple[tf.Tensor, ...]:
        attention = to_type(weight_att, tf.float32)
        check_rank("weight_att", attention, "[T, B]" if self.time_major else "[B, T]")
        steps = self._steps([x, attention[:, :, None]], seq_length, init_h)
        return (steps.h, *steps)
