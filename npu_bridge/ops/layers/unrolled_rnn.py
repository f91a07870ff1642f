"""The vendor's replacement for ``tf.nn.dynamic_rnn``, which unrolls the loop."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf


def npu_dynamic_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[tf.Tensor, Any]:
    """Unroll `cell` over time-major `inputs`. Returns the stacked outputs and the last state."""
    inputs = tf.convert_to_tensor(inputs, name="inputs")
    if not inputs.shape.rank or inputs.shape.as_list()[0] is None:
        raise ValueError(f"inputs must have a known number of steps, got the shape {inputs.shape}")
    outputs, state = tf.nn.static_rnn(
        cell, tf.unstack(inputs), initial_state, dtype, sequence_length, scope
    )
    return tf.stack(outputs), state
