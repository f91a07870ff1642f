"""Stacks of bidirectional layers, in which each layer reads both directions of the one below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Run the stack over a list of steps. Returns the outputs and each direction's last states."""

    def layer(below: Any, fw: Any, bw: Any, *states: Any) -> Any:
        return tf.nn.static_bidirectional_rnn(
            fw, bw, below, *states, dtype, sequence_length, scope=tf.get_variable_scope()
        )

    return _stack(layer, inputs, cells_fw, cells_bw, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    """Run the stack in a loop over a tensor. Returns what `stack_bidirectional_rnn` does."""
    settings = (dtype, parallel_iterations, swap_memory, time_major)

    def layer(below: Any, fw: Any, bw: Any, *states: Any) -> Any:
        outputs, last = tf.nn.bidirectional_dynamic_rnn(
            fw, bw, below, sequence_length, *states, *settings
        )
        return tf.concat(outputs, 2), *last

    return _stack(layer, inputs, cells_fw, cells_bw, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Callable[..., Any],
    inputs: Any,
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    states_fw: Any,
    states_bw: Any,
    scope: Any,
) -> tuple[Any, Any, Any]:
    if not cells_fw:
        raise ValueError(f"cells_fw must have at least one cell, got {show(cells_fw)}")
    depth = len(cells_fw)
    columns = {
        "cells_bw": cells_bw,
        "initial_states_fw": [None] * depth if states_fw is None else states_fw,
        "initial_states_bw": [None] * depth if states_bw is None else states_bw,
    }
    for name, column in columns.items():
        if len(column) != depth:
            raise ValueError(f"{name} must have {depth} items, like cells_fw, got {len(column)}")
    last_fw, last_bw = [], []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, row in enumerate(zip(cells_fw, *columns.values(), strict=True)):
            with tf.variable_scope(f"cell_{index}"):
                inputs, fw, bw = layer(inputs, *row)
            last_fw.append(fw)
            last_bw.append(bw)
    return inputs, tuple(last_fw), tuple(last_bw)
