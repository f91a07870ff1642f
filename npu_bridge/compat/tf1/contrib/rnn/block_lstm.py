"""LSTMs on TensorFlow's fused kernel, which runs a whole sequence as one op."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import LayerRNNCell, LSTMStateTuple

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size

_PEEPHOLES = {"wci": "w_i_diag", "wcf": "w_f_diag", "wco": "w_o_diag"}


def lstm_sequence(
    inputs: tf.Tensor, state: Any, lengths: Any, weights: dict[str, Any], **settings: Any
) -> tuple[tf.Tensor, Any]:
    """Run over time-major `inputs`. Returns outputs, zero past `lengths`, and the last state.

    `weights` and `settings` are the inputs and attributes of the ``BlockLSTM`` op.
    """
    c, h = state
    steps = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.shape(inputs, out_type=tf.int64)[0],
        x=inputs,
        cs_prev=c,
        h_prev=h,
        **_with_peepholes(weights),
        **settings,
    )
    if lengths is None:
        return steps.h, LSTMStateTuple(steps.cs[-1], steps.h[-1])
    lengths = tf.cast(lengths, tf.int32)
    ends = tf.stack([lengths, tf.range(tf.size(lengths))], 1)
    last = (
        tf.ensure_shape(tf.gather_nd(tf.concat([[start], later], 0), ends), later.shape[1:])
        for start, later in ((c, steps.cs), (h, steps.h))
    )
    mask = tf.range(tf.shape(inputs)[0])[:, None, None] < lengths[:, None]
    outputs = steps.h * tf.cast(mask, steps.h.dtype)
    outputs.set_shape(steps.h.shape)
    return outputs, LSTMStateTuple(*last)


def _with_peepholes(weights: dict[str, Any]) -> dict[str, Any]:
    """Add zeros for missing peephole weights, which the kernel needs even when they are off."""
    bias = tf.convert_to_tensor(weights["b"])
    return dict.fromkeys(_PEEPHOLES, tf.zeros([bias.shape[0] // 4], bias.dtype)) | weights


class _BlockLSTM(tf.layers.Layer):
    def __init__(
        self,
        num_units: int,
        forget_bias: float,
        cell_clip: float | None,
        use_peephole: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._cell_clip = -1 if cell_clip is None else cell_clip
        self._use_peephole = use_peephole

    def build(self, inputs_shape: Any) -> None:
        size = self._num_units
        self._kernel = self.add_weight("kernel", [last_size(inputs_shape) + size, 4 * size])
        self._bias = self.add_weight("bias", [4 * size], initializer=tf.zeros_initializer())
        names = _PEEPHOLES if self._use_peephole else {}
        self._peepholes = {key: self.add_weight(name, [size]) for key, name in names.items()}
        self.built = True

    def _run(self, inputs: tf.Tensor, state: Any, lengths: Any) -> tuple[tf.Tensor, Any]:
        weights = {"w": self._kernel, "b": self._bias, **self._peepholes}
        settings = {"forget_bias": self._forget_bias, "cell_clip": self._cell_clip}
        return lstm_sequence(
            inputs, state, lengths, weights, use_peephole=self._use_peephole, **settings
        )


class LSTMBlockCell(_BlockLSTM, LayerRNNCell):
    """An LSTM step, with the variables of ``LSTMCell``."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(
            num_units, forget_bias, cell_clip, use_peephole, dtype=dtype, _reuse=reuse, name=name
        )

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    output_size = property(attrgetter("_num_units"))

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        # A sequence of one step, since TensorFlow 2 has no gradient for the LSTMBlockCell op.
        _, state = self._run(inputs[None], state, None)
        return state.h, state


class LSTMBlockFusedCell(_BlockLSTM):
    """An LSTM over a whole time-major sequence, given as a tensor or a list of steps."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(
            num_units, forget_bias, cell_clip, use_peephole, dtype=dtype, _reuse=reuse, name=name
        )

    num_units = property(attrgetter("_num_units"))

    def build(self, input_shape: Any) -> None:
        super().build(tf.nest.flatten(input_shape)[0])

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, Any]:
        sequence = tf.convert_to_tensor(inputs)
        if sequence.shape.rank != 3:
            raise ValueError(f"inputs must be [time, batch, depth], got {sequence.shape}")
        if initial_state is None:
            zeros = tf.zeros([tf.shape(sequence)[1], self._num_units], dtype or sequence.dtype)
            initial_state = (zeros, zeros)
        outputs, state = self._run(sequence, initial_state, sequence_length)
        return (tf.unstack(outputs) if isinstance(inputs, list) else outputs), state
