"""LSTM and GRU arithmetic. Sequences are time-major: [T, B, I] in, [T, B, H] out."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.ops.floats import check_rank, to_float_tensor, to_type, working_type
from npu_bridge.ops.layers.dropout import dropout


class LSTMSteps(NamedTuple):
    h: tf.Tensor
    c: tf.Tensor
    i: tf.Tensor
    j: tf.Tensor
    f: tf.Tensor
    o: tf.Tensor
    tanh_c: tf.Tensor


class GRUWeights(NamedTuple):
    weight_input: tf.Tensor
    weight_hidden: tf.Tensor
    bias_input: tf.Tensor
    bias_hidden: tf.Tensor


class GRUSteps(NamedTuple):
    h: tf.Tensor
    update: tf.Tensor
    update_att: tf.Tensor
    reset: tf.Tensor
    new: tf.Tensor
    hidden_new: tf.Tensor


def basic_lstm_cell(
    x: Any,
    h: Any,
    c: Any,
    w: Any,
    b: Any,
    keep_prob: float,
    forget_bias: float,
    state_is_tuple: bool,
    activation: str,
    name: str | None = None,
) -> tuple[tf.Tensor, ...]:
    """One LSTM step. Returns c, h, the gates i, j, f and o, and tanh(c).

    `w` is [I + H, 4H] with the columns i, j, f, o. `keep_prob` is that of a dropout on `x`.
    `state_is_tuple` changes nothing, as `h` and `c` come apart.
    """
    if activation != "tanh":
        raise ValueError(f"activation must be 'tanh', got {show(activation)}")
    with tf.name_scope(name, "BasicLSTMCell", [x, h, c, w, b]):
        x = to_float_tensor("x", x)
        check_rank("x", x, "[B, I]")
        given, dtype = x.dtype.base_dtype, working_type(x.dtype)
        x, h, c, w, b = (to_type(value, dtype) for value in (x, h, c, w, b))
        if keep_prob != 1:
            x = dropout(x, keep_prob)
        i, j, f, o = tf.split(tf.nn.xw_plus_b(tf.concat([x, h], 1), w, b), 4, axis=1)
        i, j, f, o = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + forget_bias), tf.sigmoid(o)
        c = f * c + i * j
        tanh_c = tf.tanh(c)
        return tuple(tf.cast(y, given) for y in (c, o * tanh_c, i, j, f, o, tanh_c))


def lstm(
    x: tf.Tensor,
    h: tf.Tensor,
    c: tf.Tensor,
    w: tf.Tensor,
    b: tf.Tensor,
    forget_bias: float,
    cell_clip: float,
) -> LSTMSteps:
    """An LSTM over a float32 sequence."""

    def gates(x: tf.Tensor, h: tf.Tensor) -> list[tf.Tensor]:
        i, j, f, o = tf.split(tf.tensordot(tf.concat([x, h], -1), w, 1) + b, 4, axis=-1)
        return [tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + forget_bias), tf.sigmoid(o)]

    def clipped_step(state: Any, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        i, j, f, o = gates(x, state[0])
        c = tf.clip_by_value(f * state[1] + i * j, -cell_clip, cell_clip)
        return tf.reshape(o * tf.tanh(c), tf.shape(h)), tf.reshape(c, tf.shape(h))

    if cell_clip > 0:  # The kernel's gradient takes no account of clipping.
        hs, cs = tf.scan(clipped_step, x, (h, c))
    else:
        no_peephole = tf.zeros_like(b[: b.shape[0] // 4])
        steps = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(x, out_type=tf.int64)[0],
            x=x,
            cs_prev=c,
            h_prev=h,
            w=w,
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            b=b,
            forget_bias=forget_bias,
            cell_clip=-1,
        )
        hs, cs = steps.h, steps.cs
    # The kernel's own gates have no gradient, so these are worked out from the states.
    i, j, f, o = gates(x, tf.concat([h[None], hs[:-1]], 0))
    return LSTMSteps(hs, cs, i, j, f, o, tf.tanh(cs))


def gru(
    x: tf.Tensor,
    h: tf.Tensor,
    weights: GRUWeights,
    gate_order: str,
    reset_after: bool,
    attention: tf.Tensor | None = None,
) -> GRUSteps:
    """A GRU over a sequence. `attention`, [T, B, 1], turns the update gate z into (1 - a) z."""
    size = int(weights.weight_hidden.shape[0])
    kernels = tf.split(weights.weight_hidden, [2 * size, size], axis=1)
    biases = tf.split(weights.bias_hidden, [2 * size, size])

    def step(h: tf.Tensor, from_x: tf.Tensor, a: tf.Tensor | None = None) -> GRUSteps:
        gates = tf.sigmoid(from_x[:, : 2 * size] + tf.nn.xw_plus_b(h, kernels[0], biases[0]))
        z, r = tf.split(gates, 2, axis=1)[:: 1 if gate_order == "zrh" else -1]
        hidden_new = tf.nn.xw_plus_b(h if reset_after else r * h, kernels[1], biases[1])
        new = tf.tanh(from_x[:, 2 * size :] + (r * hidden_new if reset_after else hidden_new))
        kept = z if a is None else (1 - a) * z
        return GRUSteps(new + kept * (h - new), z, kept, r, new, hidden_new)

    def merge_time(sequence: tf.Tensor) -> tf.Tensor:
        return tf.reshape(sequence, [-1, tf.shape(sequence)[2]])

    from_x = tf.tensordot(x, weights.weight_input, 1) + weights.bias_input
    inputs = (from_x,) if attention is None else (from_x, attention)
    states = tf.scan(lambda h, at_step: step(h, *at_step).h, inputs, h)
    # The loop carries only the state. The gates, which few scripts read, follow from it at once.
    before = tf.concat([h[None], states[:-1]], 0)
    gates = step(*map(merge_time, (before, *inputs)))[1:]
    return GRUSteps(states, *(tf.reshape(gate, tf.shape(states)) for gate in gates))
