"""Recurrent layers: RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.models.onnx.node import Node, Results, UnsupportedError, op
from npu_bridge.models.onnx.ops.dimensions import sizes_of

#: The hidden state, and for an LSTM the cell's.
State = list[tf.Tensor]
#: Gives the next state from a state, and from one step's input times its weights.
Step = Callable[[State, tf.Tensor], State]
_ACTIVATIONS = {
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "softplus": tf.nn.softplus,
    "softsign": tf.nn.softsign,
    "tanh": tf.tanh,
}
_WEIGHTS, _RECURRENCE, _BIASES, _LENGTHS, _FIRST_STATE, _PEEPHOLES = 1, 2, 3, 4, 5, 7


class _Direction:
    """The weights and activations with which a node goes through its sequences in one direction."""

    def __init__(self, node: Node, number: int, activations: Sequence[str]) -> None:
        self._node, self._number = node, number
        self.weights, self.recurrence = self.part(_WEIGHTS), self.part(_RECURRENCE)
        if node.has_input(_BIASES):
            self.bias, self.recurrence_bias = tf.split(self.part(_BIASES), 2)
        else:
            zeros = tf.zeros(sizes_of(self.recurrence)[:1], self.recurrence.dtype)
            self.bias = self.recurrence_bias = zeros
        count = len(activations)
        names = node.attribute("activations", [*activations] * 2)[number * count :][:count]
        if len(names) < count or not all(name.lower() in _ACTIVATIONS for name in names):
            raise UnsupportedError(f"activations={show(node.attribute('activations'))}")
        self.activations = [_ACTIVATIONS[name.lower()] for name in names]
        self._limit = node.attribute("clip")

    def part(self, position: int) -> tf.Tensor:
        if (fixed := self._node.constant(position)) is None:
            return self._node.input(position)[self._number]
        return self._node.weight(position, fixed[self._number])

    def activate(self, which: int, x: tf.Tensor) -> tf.Tensor:
        clipped = x if self._limit is None else tf.clip_by_value(x, -self._limit, self._limit)
        return self.activations[which](clipped)

    def recur(self, hidden: tf.Tensor) -> tf.Tensor:
        return tf.matmul(hidden, self.recurrence, transpose_b=True) + self.recurrence_bias


@op("RNN", "BlockLSTM", since=7)
def rnn(node: Node) -> Results:
    def step_of(way: _Direction) -> Step:
        return lambda state, x: [way.activate(0, x + way.recur(state[0]))]

    return _layer(node, step_of, ["Tanh"], states=1)


@op("GRU", "GRU", since=7)
def gru(node: Node) -> Results:
    resets_last = node.attribute("linear_before_reset")

    def step_of(way: _Direction) -> Step:
        def step(state: State, x: tf.Tensor) -> State:
            (hidden,), given = state, tf.split(x, 3, 1)
            kept = tf.split(way.recur(hidden), 3, 1)
            update, reset = (way.activate(0, given[i] + kept[i]) for i in (0, 1))
            past = reset * kept[2] if resets_last else tf.split(way.recur(reset * hidden), 3, 1)[2]
            return [(1 - update) * way.activate(1, given[2] + past) + update * hidden]

        return step

    return _layer(node, step_of, ["Sigmoid", "Tanh"], states=1)


@op("LSTM", "BlockLSTM", since=7)
def lstm(node: Node) -> Results:
    is_coupled = node.attribute("input_forget")

    def step_of(way: _Direction) -> Step:
        peepholes = tf.split(way.part(_PEEPHOLES), 3) if node.has_input(_PEEPHOLES) else None

        def step(state: State, x: tf.Tensor) -> State:
            hidden, cell = state
            *gates, candidate = tf.split(x + way.recur(hidden), 4, 1)

            def gate(i: int, cell: tf.Tensor) -> tf.Tensor:
                return way.activate(0, gates[i] + peepholes[i] * cell if peepholes else gates[i])

            admitted = gate(0, cell)
            kept = 1 - admitted if is_coupled else gate(2, cell)
            cell = kept * cell + admitted * way.activate(1, candidate)
            return [gate(1, cell) * way.activations[2](cell), cell]

        return step

    return _layer(node, step_of, ["Sigmoid", "Tanh", "Tanh"], states=2)


def _layer(
    node: Node, step_of: Callable[[_Direction], Step], activations: list[str], states: int
) -> Results:
    """Give the hidden state at each step, and then each of the last states."""
    direction, is_batch_first = node.attribute("direction"), node.attribute("layout")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    if direction not in backwards:
        raise UnsupportedError(f"direction={show(direction)}")

    def swapped(x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(x, [1, 0, 2]) if is_batch_first else x

    x, results = swapped(node.input(0)), []
    lengths = node.input(_LENGTHS) if node.has_input(_LENGTHS) else None
    for number, is_backward in enumerate(backwards[direction]):
        way = _Direction(node, number, activations)
        units = node.attribute("hidden_size", sizes_of(way.recurrence)[1])
        first = [
            swapped(node.input(position))[number]
            if node.has_input(position)
            else tf.zeros([sizes_of(x)[1], units], x.dtype)
            for position in range(_FIRST_STATE, _FIRST_STATE + states)
        ]
        inputs = tf.matmul(_reversed(x, lengths) if is_backward else x, way.weights, False, True)
        y, last = _run(step_of(way), inputs + way.bias, first, lengths)
        y = _reversed(y, lengths) if is_backward else y
        sizes = [*sizes_of(x)[:2], units]  # A loop hides them from shape inference.
        results.append([tf.reshape(y, sizes), *(tf.reshape(each, sizes[1:]) for each in last)])
    every, *lasts = zip(*results, strict=True)
    y = tf.stack(every, 1)
    y = tf.transpose(y, [2, 0, 1, 3]) if is_batch_first else y
    return [y, *(swapped(tf.stack(each)) for each in lasts)]


def _run(
    step: Step, inputs: tf.Tensor, first: State, lengths: tf.Tensor | None
) -> tuple[tf.Tensor, State]:
    """Give all hidden states, which are zero behind a sequence's end, and the state at that end."""
    count, zero = sizes_of(inputs)[0], tf.zeros([], inputs.dtype)

    def advance(time: tf.Tensor, outputs: tf.TensorArray, state: State) -> tuple[object, ...]:
        new = step(state, tf.gather(inputs, time))
        output = new[0]
        if lengths is not None:
            is_running = (time < lengths)[:, None]
            output = tf.where_v2(is_running, output, zero)
            new = [tf.where_v2(is_running, *pair) for pair in zip(new, state, strict=True)]
        return time + 1, outputs.write(time, output), new

    _, outputs, last = tf.while_loop(
        lambda time, *_: time < count,
        advance,
        (tf.constant(0), tf.TensorArray(inputs.dtype, count, infer_shape=False), first),
        (tf.TensorShape([]), tf.TensorShape(None), [tf.TensorShape([None, None])] * len(first)),
        back_prop=False,
    )
    if lengths is not None:
        last = [tf.where_v2((lengths > 0)[:, None], each, zero) for each in last]
    return outputs.stack(), last


def _reversed(x: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return tf.reverse(x, [0])
    return tf.reverse_sequence(x, lengths, seq_axis=0, batch_axis=1)
