"""The decoding loop, and the decoder that takes one path through it."""

from __future__ import annotations

import abc
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn import _transpose_batch_time
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell

map_structure = tf.nest.map_structure


class Decoder(abc.ABC):
    """The interface of a decoder, which `dynamic_decode` runs step by step."""

    @property
    def batch_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_dtype(self) -> Any:
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """Whether a finished row can start again, as it does when beams change places."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Return which rows are finished, the first inputs and the first state."""

    @abc.abstractmethod
    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        """Return the outputs, the next state, the next inputs and which rows are finished."""

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        raise NotImplementedError


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    """Runs a cell, and lets a helper choose each sample and the next input."""

    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        assert_like_rnncell("cell", cell)
        self._cell = cell
        self._helper = helper
        self._initial_state = initial_state
        self._output_layer = output_layer

    batch_size = property(attrgetter("_helper.batch_size"))

    def _rnn_output_size(self) -> Any:
        """The size of one row of the cell's output, after the output layer."""
        sizes, layer = self._cell.output_size, self._output_layer
        if layer is None:
            return sizes
        batched = map_structure(lambda size: tf.TensorShape([None]).concatenate(size), sizes)
        return map_structure(lambda shape: shape[1:], layer.compute_output_shape(batched))

    @property
    def output_size(self) -> BasicDecoderOutput:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        return BasicDecoderOutput(
            map_structure(lambda _: dtype, self._rnn_output_size()), self._helper.sample_ids_dtype
        )

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        with tf.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=ids
            )
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, tf.Tensor]:
    """Step `decoder` until every row is finished. Returns outputs, last state and lengths.

    With `impute_finished`, a finished row gives zeros and keeps its state.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a Decoder, got {type(decoder)}")

    def step(time: Any, arrays: Any, state: Any, inputs: Any, done: Any, lengths: Any) -> Any:
        outputs, new_state, inputs, new_done = decoder.step(time, inputs, state)
        if not decoder.tracks_own_finished:
            new_done = tf.logical_or(new_done, done)
        new_done.set_shape(done.shape)
        if impute_finished:
            outputs = map_structure(
                lambda new: _keep_finished(done, new, tf.zeros_like(new)), outputs
            )
            new_state = map_structure(
                lambda new, old: _keep_finished(done, new, old), new_state, state
            )
        arrays = map_structure(lambda array, output: array.write(time, output), arrays, outputs)
        return time + 1, arrays, new_state, inputs, new_done, tf.where_v2(done, lengths, time + 1)

    with tf.variable_scope(scope, "decoder"):
        done, inputs, state = decoder.initialize()
        done = tf.convert_to_tensor(done)
        if maximum_iterations is not None:
            maximum_iterations = tf.cast(maximum_iterations, tf.int32)
        _, arrays, state, _, _, lengths = tf.while_loop(
            lambda time, arrays, state, inputs, done, lengths: ~tf.reduce_all(done),
            step,
            (0, _output_arrays(decoder), state, inputs, done, tf.zeros_like(done, tf.int32)),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = map_structure(lambda array: array.stack(), arrays)
        with suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = map_structure(_transpose_batch_time, outputs)
    return outputs, state, lengths


def _output_arrays(decoder: Decoder) -> Any:
    batch = tf.TensorShape([tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))])

    def array(size: Any, dtype: tf.DType) -> tf.TensorArray:
        shape = None if tf.is_tensor(size) else batch.concatenate(size)
        return tf.TensorArray(dtype, size=0, dynamic_size=True, element_shape=shape)

    return map_structure(array, decoder.output_size, decoder.output_dtype)


def _keep_finished(done: tf.Tensor, new: Any, old: Any) -> Any:
    """Return `new`, with `old` in the finished rows. A scalar or a TensorArray is always `new`."""
    if isinstance(new, tf.TensorArray) or old.shape.rank == 0:
        return new
    return tf.where(done, old, new)
