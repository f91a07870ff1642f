"""``tf.contrib.cudnn_rnn``, in ops that run on the CPU.

In 1.15 a layer has one opaque variable, which a checkpoint stores as the variables of the
``CudnnCompatible`` cells. Here those are the layer's variables, so checkpoints have the same names.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.layers.rnn.legacy_cells import GRUCell

from npu_bridge.base.messages import show
from npu_bridge.compat.tf1.contrib.rnn.block_lstm import LSTMBlockCell, lstm_sequence
from npu_bridge.compat.tf1.contrib.rnn.fused import reversed_in_time
from npu_bridge.compat.tf1.contrib.rnn.linear import last_size

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = dict.fromkeys(
    ("python.layers", "python.layers.cudnn_rnn", "python.ops.cudnn_rnn_ops"), __name__
)

CUDNN_RNN_UNIDIRECTION = "unidirectional"
CUDNN_RNN_BIDIRECTION = "bidirectional"
CUDNN_INPUT_LINEAR_MODE = "linear_input"
CUDNN_LSTM = "lstm"
CUDNN_GRU = "gru"
CUDNN_RNN_RELU = "rnn_relu"
CUDNN_RNN_TANH = "rnn_tanh"

Tensors = Sequence[tf.Tensor]
# For each affine map of a cell: its variables' prefix, the widths it reads and its number of gates.
Maps = list[tuple[str, list[int], int]]


def _gru_maps(depth: int, size: int) -> Maps:
    return [
        ("gates/", [depth, size], 2),
        ("candidate/input_projection/", [depth], 1),
        ("candidate/hidden_projection/", [size], 1),
    ]


def _gru_step(x: tf.Tensor, h: tf.Tensor, weights: Tensors) -> tf.Tensor:
    """Compute one step of cuDNN's GRU, which applies the reset gate after the product."""
    gates = tf.sigmoid(tf.nn.xw_plus_b(tf.concat([x, h], 1), *weights[:2]))
    reset, keep = tf.split(gates, 2, axis=1)
    new = tf.tanh(tf.nn.xw_plus_b(x, *weights[2:4]) + reset * tf.nn.xw_plus_b(h, *weights[4:]))
    return new + keep * (h - new)


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        size, maps = self._num_units, _gru_maps(last_size(inputs_shape), self._num_units)
        kernels, biases = [], []
        for group in (maps[:1], maps[1:]):  # In 1.15's order: the candidate's two kernels first.
            for prefix, widths, gates in group:
                shape, start = [sum(widths), gates * size], self._kernel_initializer
                kernels.append(self.add_weight(f"{prefix}kernel", shape, initializer=start))
            for prefix, _, gates in group:
                start = tf.constant_initializer(1 if prefix == "gates/" else 0)
                biases.append(self.add_weight(f"{prefix}bias", [gates * size], initializer=start))
        self._maps = [weight for pair in zip(kernels, biases, strict=True) for weight in pair]
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        h = _gru_step(inputs, state, list(self._maps))
        return h, h


class _CudnnRNN(tf.layers.Layer):
    """A stack of recurrent layers. States are tuples of [layers * directions, batch, units]."""

    rnn_mode: str
    _cell_name = "basic_rnn_cell"
    _state_count = 1

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: Any = tf.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
    ) -> None:
        if input_mode != CUDNN_INPUT_LINEAR_MODE:
            raise ValueError(f"input_mode must be 'linear_input', got {show(input_mode)}")
        if direction not in (CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION):
            raise ValueError(
                f"direction must be 'unidirectional' or 'bidirectional', got {show(direction)}"
            )
        super().__init__(dtype=dtype, name=name)
        self.num_layers = num_layers
        self.num_units = num_units
        self.input_mode = input_mode
        self.direction = direction
        self.num_dirs = 2 if direction == CUDNN_RNN_BIDIRECTION else 1
        self._dropout = dropout
        self._seed = seed
        self._kernel_initializer = kernel_initializer or tf.glorot_uniform_initializer(seed=seed)
        self._bias_initializer = bias_initializer or tf.zeros_initializer()

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return ([self.num_layers * self.num_dirs, batch_size, self.num_units],) * self._state_count

    def build(self, input_shape: Any) -> None:
        self.input_size = last_size(input_shape)
        self._cell_weights = []
        for layer in range(self.num_layers):
            depth = self.num_dirs * self.num_units if layer else self.input_size
            scopes = [f"rnn/multi_rnn_cell/cell_{layer}"]
            if self.num_dirs == 2:
                stack = f"stack_bidirectional_rnn/cell_{layer}/bidirectional_rnn"
                scopes = [f"{stack}/fw", f"{stack}/bw"]
            self._cell_weights += [self._add_cell(scope, depth) for scope in scopes]
        self.built = True

    def _add_cell(self, scope: str, depth: int) -> list[Any]:
        weights = []
        for prefix, widths, gates in self._maps(depth):
            path = f"{scope}/{self._cell_name}/{prefix}"
            weights += self._add_map(path, widths, gates)
        return weights

    def _add_map(self, path: str, widths: list[int], gates: int) -> list[Any]:
        """Add a kernel and a bias, initialized as cuDNN does: gate by gate and input by input."""
        size = self.num_units

        def kernel(shape: Any, dtype: Any, partition_info: Any = None) -> tf.Tensor:
            rows = [
                tf.concat([self._kernel_initializer([size, n], dtype) for _ in range(gates)], 0)
                for n in widths
            ]
            return tf.transpose(tf.concat(rows, 1))

        def bias(shape: Any, dtype: Any, partition_info: Any = None) -> tf.Tensor:
            return tf.add_n([self._bias_initializer(shape, dtype) for _ in widths])

        return [
            self.add_weight(f"{path}kernel", [sum(widths), gates * size], initializer=kernel),
            self.add_weight(f"{path}bias", [gates * size], initializer=bias),
        ]

    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: Any = True,
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        """Return the outputs and the last state. Without `time_major`, states are batch first."""

        def swap(x: Any) -> tf.Tensor:
            return tf.convert_to_tensor(x) if time_major else tf.transpose(x, [1, 0, 2])

        x = swap(inputs)
        if initial_state is None:
            starts = [tf.zeros(shape, x.dtype) for shape in self.state_shape(tf.shape(x)[1])]
        elif isinstance(initial_state, tuple) and len(initial_state) == self._state_count:
            starts = [swap(part) for part in initial_state]
        else:
            raise TypeError(
                f"initial_state must be a tuple of {self._state_count}, got {show(initial_state)}"
            )
        ends: list[Tensors] = []
        for layer in range(self.num_layers):
            if layer and self._dropout:
                x = tf.layers.dropout(x, self._dropout, seed=self._seed, training=training)
            outputs = []
            for is_backward in range(self.num_dirs):
                cell = len(ends)
                state, weights = [part[cell] for part in starts], list(self._cell_weights[cell])
                steps = reversed_in_time(x, sequence_lengths) if is_backward else x
                y, end = self._sequence(steps, state, sequence_lengths, weights)
                outputs.append(reversed_in_time(y, sequence_lengths) if is_backward else y)
                ends.append(end)
            x = tf.concat(outputs, 2)
        return swap(x), tuple(swap(tf.stack(part)) for part in zip(*ends, strict=True))

    def _maps(self, depth: int) -> Maps:
        return [("", [depth, self.num_units], 1)]

    def _step(self, x: tf.Tensor, h: tf.Tensor, weights: Tensors) -> tf.Tensor:
        return self._activation(tf.nn.xw_plus_b(tf.concat([x, h], 1), *weights))

    def _sequence(
        self, x: tf.Tensor, state: Tensors, lengths: Any, weights: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Run one layer in one direction. Returns outputs, zero past `lengths`, and last state."""
        steps, batch = tf.shape(x)[0], tf.shape(x)[1]
        lengths = tf.fill([batch], steps) if lengths is None else tf.cast(lengths, tf.int32)
        mask = tf.range(steps)[:, None] < lengths

        def advance(h: tf.Tensor, step: Tensors) -> tf.Tensor:
            return tf.ensure_shape(tf.where(step[1], self._step(step[0], h, weights), h), h.shape)

        states = tf.scan(advance, (x, mask), state[0])
        outputs = states * tf.cast(mask[..., None], x.dtype)
        outputs.set_shape(x.shape[:2].concatenate([self.num_units]))
        return outputs, [states[-1]]


class CudnnLSTM(_CudnnRNN):
    """A stack of LSTM layers, whose state is (h, c)."""

    rnn_mode = CUDNN_LSTM
    _cell_name = "cudnn_compatible_lstm_cell"
    _state_count = 2

    def _maps(self, depth: int) -> Maps:
        return [("", [depth, self.num_units], 4)]

    def _sequence(
        self, x: tf.Tensor, state: Tensors, lengths: Any, weights: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        operands = {"w": weights[0], "b": weights[1]}
        y, (c, h) = lstm_sequence(x, state[::-1], lengths, operands, forget_bias=0, cell_clip=-1)
        return y, [h, c]


class CudnnGRU(_CudnnRNN):
    rnn_mode = CUDNN_GRU
    _cell_name = "cudnn_compatible_gru_cell"

    def _maps(self, depth: int) -> Maps:
        return _gru_maps(depth, self.num_units)

    def _step(self, x: tf.Tensor, h: tf.Tensor, weights: Tensors) -> tf.Tensor:
        return _gru_step(x, h, weights)


class CudnnRNNTanh(_CudnnRNN):
    rnn_mode = CUDNN_RNN_TANH
    _activation = staticmethod(tf.tanh)


class CudnnRNNRelu(_CudnnRNN):
    rnn_mode = CUDNN_RNN_RELU
    _activation = staticmethod(tf.nn.relu)
