"""Helpers tell a `BasicDecoder` what to sample and what to feed next."""

from __future__ import annotations

import abc
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn import _transpose_batch_time


class Helper(abc.ABC):
    @property
    @abc.abstractmethod
    def batch_size(self) -> Any:
        """The number of rows, as a scalar tensor."""

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return tf.int32

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        """Return which rows are finished, and the first inputs."""

    @abc.abstractmethod
    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        """Return this step's sample ids."""

    @abc.abstractmethod
    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        """Return which rows are finished, the next inputs and the next state."""


def embedder(embedding: Any) -> Callable[[Any], Any]:
    """A function from ids to vectors, given one or a table."""
    return embedding if callable(embedding) else lambda ids: tf.nn.embedding_lookup(embedding, ids)


def int_tensor(name: str, value: Any, rank: int) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value, name=name, preferred_dtype=tf.int32)
    if tensor.shape.rank not in (None, rank):
        raise ValueError(f"{name} must have rank {rank}, got the shape {tensor.shape}")
    return tf.cast(tensor, tf.int32)


def unstack_steps(steps: tf.Tensor) -> tf.TensorArray:
    array = tf.TensorArray(steps.dtype, size=tf.shape(steps)[0], element_shape=steps.shape[1:])
    return array.unstack(steps)


class CustomHelper(Helper):
    """A helper made of three functions."""

    def __init__(
        self,
        initialize_fn: Callable[[], Any],
        sample_fn: Callable[..., Any],
        next_inputs_fn: Callable[..., Any],
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn = initialize_fn
        self._sample_fn = sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = tf.TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or tf.int32
        self._batch_size = None

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError("batch_size is known only after initialize")
        return self._batch_size

    sample_ids_shape = property(attrgetter("_sample_ids_shape"))
    sample_ids_dtype = property(attrgetter("_sample_ids_dtype"))

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        finished, inputs = self._initialize_fn()
        self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class InferenceHelper(CustomHelper):
    """Feeds back whatever `sample_fn` makes of the outputs, until `end_fn` says stop."""

    def __init__(
        self,
        sample_fn: Callable[[Any], Any],
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Callable[[Any], Any],
        next_inputs_fn: Callable[[Any], Any] | None = None,
    ) -> None:
        start_inputs = tf.convert_to_tensor(start_inputs, name="start_inputs")
        batch_size = tf.shape(start_inputs)[0]

        def advance(time: Any, outputs: Any, state: Any, sample_ids: Any) -> tuple[Any, Any, Any]:
            inputs = next_inputs_fn(sample_ids) if next_inputs_fn else sample_ids
            return end_fn(sample_ids), inputs, state

        super().__init__(
            lambda: (tf.fill([batch_size], False), start_inputs),
            lambda time, outputs, state: sample_fn(outputs),
            advance,
            sample_shape,
            sample_dtype,
        )
        self._batch_size = batch_size


class TrainingHelper(Helper):
    """Feeds the given inputs, and samples the argmax."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None
    ) -> None:
        with tf.name_scope(name, "TrainingHelper"):
            self._inputs = tf.convert_to_tensor(inputs, name="inputs")
            steps = self._inputs if time_major else _transpose_batch_time(self._inputs)
            self._input_tas = unstack_steps(steps)
            self._zero_inputs = tf.zeros_like(steps[0])
            self._sequence_length = int_tensor("sequence_length", sequence_length, rank=1)
            self._batch_size = tf.size(self._sequence_length)

    inputs = property(attrgetter("_inputs"))
    sequence_length = property(attrgetter("_sequence_length"))
    batch_size = property(attrgetter("_batch_size"))

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return self._read(0)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        finished, inputs = self._read(time + 1)
        return finished, inputs, state

    def _read(self, time: Any) -> tuple[Any, Any]:
        finished = time >= self._sequence_length
        return finished, tf.cond(
            tf.reduce_all(finished), lambda: self._zero_inputs, lambda: self._input_tas.read(time)
        )


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """Feeds its own sample in place of the given input, at random. Other rows sample -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn = embedder(embedding)
        self._sampling_probability = tf.cast(sampling_probability, tf.float32)
        self._seed = seed
        self._scheduling_seed = scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        draws = tf.random_uniform([self.batch_size], seed=self._scheduling_seed)
        return tf.where_v2(draws < self._sampling_probability, _draw(outputs, self._seed), -1)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        finished, given = self._read(time + 1)
        sampled = self._embedding_fn(tf.maximum(sample_ids, 0))
        return finished, tf.where(sample_ids >= 0, sampled, given), state


class GreedyEmbeddingHelper(Helper):
    """Feeds the embedding of the argmax, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = int_tensor("start_tokens", start_tokens, rank=1)
        self._end_token = int_tensor("end_token", end_token, rank=0)
        self._batch_size = tf.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    batch_size = property(attrgetter("_batch_size"))

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> tuple[Any, Any, Any]:
        finished = tf.equal(sample_ids, self._end_token)
        # The end token need not have an embedding.
        inputs = tf.cond(
            tf.reduce_all(finished),
            lambda: self._start_inputs,
            lambda: self._embedding_fn(sample_ids),
        )
        return finished, inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Draws from the softmax instead of taking the argmax."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature = softmax_temperature
        self._seed = seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        if self._softmax_temperature is not None:
            outputs = outputs / self._softmax_temperature
        return _draw(outputs, self._seed)


def _draw(logits: tf.Tensor, seed: int | None) -> tf.Tensor:
    return tf.random.categorical(logits, 1, tf.int32, seed)[:, 0]
