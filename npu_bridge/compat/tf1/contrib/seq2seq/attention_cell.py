"""The cell that adds attention to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell
from tf_keras.src.layers.rnn.legacy_cells import RNNCell

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size
from npu_bridge.compat.tf1.contrib.seq2seq.attention import AttentionMechanism


class AttentionWrapperState(NamedTuple):
    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **changes: Any) -> AttentionWrapperState:
        """A copy with some fields replaced. A new tensor must have the shape of the old one."""

        def shaped_like(old: Any, new: Any) -> Any:
            both_tensors = tf.is_tensor(old) and tf.is_tensor(new)
            return tf.ensure_shape(new, old.shape) if both_tensors else new

        return tf.nest.map_structure(shaped_like, self, self._replace(**changes))


def compute_attention(
    attention_mechanism: Any, cell_output: tf.Tensor, attention_state: Any, attention_layer: Any
) -> tuple[tf.Tensor, tf.Tensor, Any]:
    """Return the attention vector, the alignments and the mechanism's next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)
    attention = tf.squeeze(alignments[:, None] @ attention_mechanism.values, [1])
    if attention_layer is not None:
        attention = attention_layer(tf.concat([cell_output, attention], 1))
    return attention, alignments, state


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


class AttentionWrapper(RNNCell):
    """Feeds `cell` its last attention, and attends with its output over one or more memories."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[Any, Any], Any] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Callable[..., Any] | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        mechanisms = _as_tuple(attention_mechanism)
        for mechanism in mechanisms:
            if not isinstance(mechanism, AttentionMechanism):
                raise TypeError(f"attention_mechanism must be AttentionMechanism, got {mechanism}")
        self._cell = cell
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms: tuple[Any, ...] = mechanisms
        self._attention_layers = self._layers_from(attention_layer_size, attention_layer)
        self._attention_layer_size = sum(map(self._attention_depth, range(len(mechanisms))))
        self._alignment_history = alignment_history
        self._cell_input_fn = cell_input_fn or (lambda *parts: tf.concat(parts, -1))
        self._output_attention = output_attention
        self._attention_fn = attention_fn or compute_attention
        # Kept in a function, since Keras would replace a stored tuple by its own type.
        self._given_cell_state: Callable[[], Any] = lambda: initial_cell_state

    def _layers_from(self, sizes: Any, layers: Any) -> tuple[Any, ...] | None:
        if sizes is not None and layers is not None:
            raise ValueError("give attention_layer_size or attention_layer, got both")
        if sizes is not None:
            dtype = self._attention_mechanisms[0].values.dtype
            layers = [
                tf.layers.Dense(size, use_bias=False, name="attention_layer", dtype=dtype)
                for size in _as_tuple(sizes)
            ]
        if layers is None:
            return None
        if len(_as_tuple(layers)) != len(self._attention_mechanisms):
            raise ValueError(
                f"each of the {len(self._attention_mechanisms)} mechanisms needs an attention "
                f"layer, got {len(_as_tuple(layers))}"
            )
        return _as_tuple(layers)

    def _attention_depth(self, index: int) -> int:
        depth = last_size(self._attention_mechanisms[index].values.shape)
        if not self._attention_layers:
            return depth
        joined = tf.TensorShape([None, self._cell.output_size + depth])
        return last_size(self._attention_layers[index].compute_output_shape(joined))

    def _item_or_tuple(self, items: Iterable[Any]) -> Any:
        """Return a tuple with an item per mechanism, or the item if a lone mechanism was given."""
        return tuple(items) if self._is_multi else next(iter(items))

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        sizes = [mechanism.alignments_size for mechanism in self._attention_mechanisms]
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            tf.TensorShape([]),
            self._item_or_tuple(sizes),
            self._item_or_tuple(size if self._alignment_history else () for size in sizes),
            self._item_or_tuple(mechanism.state_size for mechanism in self._attention_mechanisms),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        def history(like: tf.Tensor) -> Any:
            if not self._alignment_history:
                return ()
            return tf.TensorArray(dtype, size=0, dynamic_size=True, element_shape=like.shape)

        mechanisms = self._attention_mechanisms
        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            cell_state = self._given_cell_state()
            if cell_state is None:
                cell_state = self._cell.zero_state(batch_size, dtype)
            message = "the memory must have the decoder's batch size; beam search needs tile_batch"
            checks = [
                tf.assert_equal(batch_size, m.batch_size, message=message) for m in mechanisms
            ]
            with tf.control_dependencies(checks):
                attention = tf.identity(tf.zeros([batch_size, self._attention_layer_size], dtype))
            alignments = [m.initial_alignments(batch_size, dtype) for m in mechanisms]
            return AttentionWrapperState(
                cell_state,
                attention,
                tf.constant(0),
                self._item_or_tuple(alignments),
                self._item_or_tuple(map(history, alignments)),
                self._item_or_tuple(m.initial_state(batch_size, dtype) for m in mechanisms),
            )

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, AttentionWrapperState]:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"state must be an AttentionWrapperState, got {type(state)}")
        inputs = self._cell_input_fn(inputs, state.attention)
        output, cell_state = self._cell(inputs, state.cell_state)

        mechanisms = self._attention_mechanisms
        layers = self._attention_layers or [None] * len(mechanisms)
        states, histories = state.attention_state, state.alignment_history
        if not self._is_multi:
            states, histories = [states], [histories]
        results = map(self._attention_fn, mechanisms, [output] * len(mechanisms), states, layers)
        attentions, alignments, states = zip(*results, strict=True)
        if self._alignment_history:
            histories = [h.write(state.time, a) for h, a in zip(histories, alignments, strict=True)]
        attention = tf.concat(attentions, 1)
        return (attention if self._output_attention else output), AttentionWrapperState(
            cell_state,
            attention,
            state.time + 1,
            self._item_or_tuple(alignments),
            self._item_or_tuple(histories),
            self._item_or_tuple(states),
        )
