"""Gives subclasses of layers and optimizers the attributes and signatures of Keras 2.2."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.engine import base_layer, base_layer_v1
from tf_keras.src.optimizers.legacy.optimizer_v2 import OptimizerV2

from npu_bridge.compat.patches import When, patch, wrap


class _Sublayers:
    """``layer._layers``, the live list. Unlike a property, it lets a subclass assign its own."""

    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None:  # Keras does not track what is assigned to a name that the class has.
            raise AttributeError("_layers belongs to a layer, not to its class.")
        return layer._self_tracked_trackables


@patch(
    When.TENSORFLOW_1,
    "Keras's layers and optimizers",
    "Let a subclass assign `name` and its weights, and take Keras 2.2's order of arguments",
)
def install() -> None:
    for layer in (base_layer.Layer, base_layer_v1.Layer):
        layer._layers = _Sublayers()
        layer.name = layer.name.setter(_set_name)
        layer.trainable_weights = layer.trainable_weights.setter(_set_trainable_weights)
        wrap(layer, "add_weight", _add_weight)
        wrap(layer, "add_update", lambda add, self, updates, inputs=None: add(self, updates))
    OptimizerV2.weights = OptimizerV2.weights.setter(_set_optimizer_weights)
    wrap(OptimizerV2, "get_updates", _get_updates)


def _set_name(layer: Any, name: str) -> None:
    layer._name = name


def _set_trainable_weights(layer: Any, weights: Iterable[tf.Variable]) -> None:
    layer._trainable_weights[:] = weights


def _set_optimizer_weights(optimizer: Any, weights: Iterable[tf.Variable]) -> None:
    optimizer._weights[:] = weights


def _add_weight(stock: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Add a weight, also with the shape first: ``add_weight(shape, name=...)``."""
    if len(args) == 1 and isinstance(args[0], tuple | list | tf.TensorShape):
        return stock(layer, shape=args[0], **kwargs)
    return stock(layer, *args, **kwargs)


def _get_updates(stock: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the updates, also for the old ``get_updates(params, constraints, loss)``."""
    if len(args) == 3:
        params, _, loss = args
        args = (loss, params)
    return stock(optimizer, *args, **kwargs)
