"""``tf.contrib.recurrent``: the RNNs that compiled for a TPU, here as ordinary loops."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

SUBMODULES = {"python.recurrent_api": __name__, "python.ops.functional_rnn": __name__}


def functional_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: tf.DType | None = None,
    time_major: bool = False,
    scope: Any = None,
    use_tpu: bool = False,
) -> tuple[Any, Any]:
    return tf.nn.dynamic_rnn(
        cell, inputs, sequence_length, initial_state, dtype, time_major=time_major, scope=scope
    )


def bidirectional_functional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: tf.DType | None = None,
    sequence_length: Any = None,
    time_major: bool = False,
    use_tpu: bool = False,
    fast_reverse: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    states = initial_state_fw, initial_state_bw
    return tf.nn.bidirectional_dynamic_rnn(
        cell_fw,
        cell_bw,
        inputs,
        sequence_length,
        *states,
        dtype,
        time_major=time_major,
        scope=scope,
    )
