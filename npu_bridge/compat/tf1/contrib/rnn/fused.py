"""Cells that take a whole time-major sequence, as a tensor or a list of steps."""

from __future__ import annotations

import abc
from typing import Any

import tensorflow.compat.v1 as tf


class FusedRNNCell(abc.ABC):
    @abc.abstractmethod
    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> tuple[Any, Any]:
        """The outputs, in the form of `inputs`, and the last state."""


class FusedRNNCellAdaptor(FusedRNNCell):
    """Runs an ordinary cell over the sequence, unrolled or in a loop."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> tuple[Any, Any]:
        sequence = tf.convert_to_tensor(inputs)
        if self._use_dynamic_rnn:
            outputs, state = tf.nn.dynamic_rnn(
                self._cell,
                sequence,
                sequence_length,
                initial_state,
                dtype,
                time_major=True,
                scope=scope,
            )
        else:
            steps, state = tf.nn.static_rnn(
                self._cell, tf.unstack(sequence), initial_state, dtype, sequence_length, scope
            )
            outputs = tf.stack(steps)
        return (tf.unstack(outputs) if isinstance(inputs, list) else outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused cell from each row's end to its start. The outputs keep the inputs' order.

    As on 1.15, a list of steps is reversed whole, whatever the lengths are.
    """

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> tuple[Any, Any]:
        outputs, state = self._cell(
            reversed_in_time(inputs, sequence_length),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return reversed_in_time(outputs, sequence_length), state


def reversed_in_time(steps: Any, lengths: Any) -> Any:
    if isinstance(steps, list):
        return steps[::-1]
    if lengths is None:
        return tf.reverse(steps, [0])
    return tf.reverse_sequence(steps, lengths, seq_axis=0, batch_axis=1)
