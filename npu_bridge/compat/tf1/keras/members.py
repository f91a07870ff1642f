"""Gives Keras's classes the members that scripts call and override, as they were in 1.15."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.engine import base_layer, base_layer_v1, functional, sequential
from tf_keras.src.layers.convolutional.base_conv import Conv
from tf_keras.src.layers.normalization.batch_normalization import BatchNormalizationBase
from tf_keras.src.layers.rnn.base_rnn import RNN
from tf_keras.src.optimizers.legacy.optimizer_v2 import OptimizerV2

from npu_bridge.compat.keras_paths import script_has_its_own_keras
from npu_bridge.compat.patches import When, patch, wrap


@patch(When.TENSORFLOW_1, "Keras's classes", "Have 1.15's members, such as `Layer.apply`")
def install() -> None:
    base_layer.Layer.apply = base_layer_v1.Layer.apply = _apply
    sequential.Sequential.predict_classes = _predict_classes
    sequential.Sequential.predict_proba = _predict_proba
    Conv._convolution_op = Conv.convolution_op
    BatchNormalizationBase.__init_subclass__ = classmethod(_accept_moments_without_mask)
    OptimizerV2.initial_decay = property(
        lambda self: self._initial_decay, lambda self, decay: setattr(self, "_initial_decay", decay)
    )
    if not script_has_its_own_keras():  # That one marks its tensors itself.
        tf.Tensor._keras_shape, tf.Tensor._uses_learning_phase = _KerasShape(), False
    # A model could be called on other shapes than it was built for. Its layers still check theirs.
    functional.Functional.input_spec = functional.Functional.input_spec.getter(
        lambda self: getattr(self, "_manual_input_spec", None)
    )
    wrap(RNN, "build", _build_in_layer_scope)


def _apply(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return self(inputs, *args, **kwargs)


def _predict_proba(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
    return self.predict(x, batch_size, verbose)


def _predict_classes(self: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
    scores = self.predict(x, batch_size, verbose)
    is_binary = scores.shape[-1] == 1
    return (scores > 0.5).astype("int32") if is_binary else scores.argmax(-1)


def _accept_moments_without_mask(cls: Any, /, **kwargs: Any) -> None:
    """Let a batch norm's subclass override ``_moments`` without its newer parameter ``mask``."""
    super(BatchNormalizationBase, cls).__init_subclass__(**kwargs)
    override = vars(cls).get("_moments")
    if override is None or "mask" in inspect.signature(override).parameters:
        return

    @functools.wraps(override)
    def _moments(self: Any, *args: Any, mask: Any = None, **kwargs: Any) -> Any:
        return override(self, *args, **kwargs)

    cls._moments = _moments


class _KerasShape:
    """Keras 2.2's ``tensor._keras_shape``. Unlike a property, it lets a script assign its own."""

    def __get__(self, tensor: Any, owner: type) -> Any:
        if tensor is None:
            return self
        if tensor.shape.rank is None:
            raise AttributeError("_keras_shape is not known for a tensor of unknown rank.")
        return tuple(tensor.shape.as_list())


def _build_in_layer_scope(build: Any, self: Any, input_shape: Any) -> None:
    """Name a cell's weights ``lstm/kernel``, as 1.15 did, and not ``lstm/lstm_cell/kernel``."""
    scope = tf.get_default_graph().get_name_scope()
    if tf.executing_eagerly() or not scope or not isinstance(self.cell, base_layer.Layer):
        return build(self, input_shape)
    if isinstance(self.cell, tf.layers.Layer):  # Named by its variable scope.
        return build(self, input_shape)
    # The cell's name is opened as a scope, and a final slash re-enters an existing one.
    name, self.cell._name = self.cell.name, f"{scope}/"
    try:
        return build(self, input_shape)
    finally:
        self.cell._name = name
