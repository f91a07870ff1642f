"""Attention mechanisms: from a query and the last alignments to new alignments over a memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.compat.tf1.contrib.rnn.linear import last_size


class AttentionMechanism:
    @property
    def alignments_size(self) -> Any:
        raise NotImplementedError

    @property
    def state_size(self) -> Any:
        raise NotImplementedError


class BaseAttentionMechanism(AttentionMechanism):
    """Holds a memory, [batch, time, depth], masked as `values` and projected as `keys`."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Callable[[Any, Any], Any],
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be callable, got {show(probability_fn)}")
        self._query_layer = query_layer
        self._memory_layer = memory_layer
        with tf.name_scope(name, "BaseAttentionMechanismInit"):
            values = tf.convert_to_tensor(memory, name="memory")
            if check_inner_dims_defined and not values.shape[2:].is_fully_defined():
                raise ValueError(f"memory must have a known depth, got the shape {values.shape}")
            self.dtype = values.dtype.base_dtype
            mask = None
            if memory_sequence_length is not None:
                mask = tf.sequence_mask(memory_sequence_length, tf.shape(values)[1])
                values = _masked(values, mask, 0)
            keys = memory_layer(values) if memory_layer else values
            if custom_key_value_fn:
                keys, values = custom_key_value_fn(keys, values)
            self._keys, self._values = keys, values
            self._batch_size, self._alignments_size = (
                keys.shape.as_list()[axis] or tf.shape(keys)[axis] for axis in (0, 1)
            )

        def masked_probabilities(score: tf.Tensor, previous: Any) -> Any:
            if mask is not None:
                fill = -math.inf if score_mask_value is None else score_mask_value
                score = _masked(score, mask, fill)
            return probability_fn(score, previous)

        self._probability_fn = masked_probabilities

    memory_layer = property(attrgetter("_memory_layer"))
    query_layer = property(attrgetter("_query_layer"))
    values = property(attrgetter("_values"))
    keys = property(attrgetter("_keys"))
    batch_size = property(attrgetter("_batch_size"))
    alignments_size = property(attrgetter("_alignments_size"))
    state_size = property(attrgetter("_alignments_size"))

    def initial_alignments(self, batch_size: Any, dtype: Any) -> tf.Tensor:
        return tf.zeros([batch_size, self._alignments_size], dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> tf.Tensor:
        return self.initial_alignments(batch_size, dtype)


def _masked(x: tf.Tensor, mask: tf.Tensor, fill: Any) -> tf.Tensor:
    mask = mask[(..., *[None] * (x.shape.rank - 2))]
    masked = tf.where_v2(mask, x, tf.cast(fill, x.dtype))
    masked.set_shape(x.shape)
    return masked


def _projection(name: str, num_units: int, dtype: Any) -> Any:
    return tf.layers.Dense(num_units, use_bias=False, name=name, dtype=dtype or tf.float32)


class LuongAttention(BaseAttentionMechanism):
    """Scores by the dot product of query and key (Luong et al.), times a learnt `scale`."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            None,
            memory,
            lambda score, _: (probability_fn or tf.nn.softmax)(score),
            memory_sequence_length,
            _projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._scale = scale
        self._name = name

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, tf.Tensor]:
        depth = last_size(self._keys.shape)
        if not query.shape[-1:].is_compatible_with([depth]):
            raise ValueError(f"the query's depth must be num_units, {depth}, got {query.shape}")
        with tf.variable_scope(None, "luong_attention"):
            score = tf.linalg.matvec(self._keys, query)
            if self._scale:
                score *= tf.get_variable("attention_g", [], query.dtype, tf.ones_initializer())
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauAttention(BaseAttentionMechanism):
    """Scores by ``v . tanh(key + query)`` (Bahdanau et al.), with weight norm if `normalize`."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            _projection("query_layer", num_units, dtype),
            memory,
            lambda score, _: (probability_fn or tf.nn.softmax)(score),
            memory_sequence_length,
            _projection("memory_layer", num_units, dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._normalize = normalize
        self._name = name

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, tf.Tensor]:
        depth, dtype = last_size(self._keys.shape), query.dtype
        with tf.variable_scope(None, "bahdanau_attention"):
            query = self.query_layer(query) if self.query_layer else query
            v = tf.get_variable("attention_v", [depth], dtype)
            if self._normalize:
                length = tf.constant_initializer(depth**-0.5)
                v = v * (tf.get_variable("attention_g", [], dtype, length) / tf.norm(v))
                query += tf.get_variable("attention_b", [depth], dtype, tf.zeros_initializer())
            score = tf.reduce_sum(v * tf.tanh(self._keys + query[:, None]), 2)
        alignments = self._probability_fn(score, state)
        return alignments, alignments


def hardmax(logits: Any, name: str | None = None) -> tf.Tensor:
    """A one at each row's largest logit."""
    with tf.name_scope(name, "Hardmax", [logits]):
        logits = tf.convert_to_tensor(logits)
        depth = logits.shape.as_list()[-1] or tf.shape(logits)[-1]
        return tf.one_hot(tf.argmax(logits, -1), depth, dtype=logits.dtype)


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
    """``tf.cumprod`` of probabilities through logarithms, so its gradient is finite at 0."""
    x = tf.convert_to_tensor(x)
    tiny = np.finfo(x.dtype.as_numpy_dtype).tiny
    return tf.exp(tf.cumsum(tf.log(tf.clip_by_value(x, tiny, 1)), *args, **kwargs))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> tf.Tensor:
    """Return the monotonic attention distribution that follows `previous_attention` (Raffel).

    `mode` is "recursive" (exact), "parallel" (closed form) or "hard" (for inputs of 0 and 1).
    """
    p, previous = tf.convert_to_tensor(p_choose_i), tf.convert_to_tensor(previous_attention)
    if mode == "recursive":
        passes = tf.transpose(tf.concat([tf.ones_like(p[:, :1]), 1 - p[:, :-1]], 1))
        reached = tf.scan(
            lambda before, here: before * here[0] + here[1],
            (passes, tf.transpose(previous)),
            tf.zeros_like(p[:, 0]),
        )
        return p * tf.transpose(reached)
    if mode == "parallel":
        passed = safe_cumprod(1 - p, axis=1, exclusive=True)
        return p * passed * tf.cumsum(previous / tf.clip_by_value(passed, 1e-10, 1), axis=1)
    if mode == "hard":
        p *= tf.cumsum(previous, axis=1)
        return p * tf.cumprod(1 - p, axis=1, exclusive=True)
    raise ValueError(f"mode must be 'recursive', 'parallel' or 'hard', got {show(mode)}")
