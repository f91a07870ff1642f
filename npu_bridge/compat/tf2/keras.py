"""Gives ``tf.keras`` the optimizers and the random initializers of 2.6."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tf_keras.api._v2 import keras
from tf_keras.src import backend, optimizers
from tf_keras.src.initializers.initializers import Initializer

from npu_bridge.compat.patches import When, patch, wrap

_OPTIMIZERS = ("Adadelta", "Adagrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD")


@patch(
    When.TENSORFLOW_2,
    "Keras's optimizers and initializers",
    "Are those of 2.6: `lr=` and `decay=` count, and an unseeded initializer never repeats",
)
def install() -> None:
    for name in (*_OPTIMIZERS, "Optimizer"):
        setattr(keras.optimizers, name, getattr(keras.optimizers.legacy, name))
    wrap(optimizers, "deserialize", _deserialize)
    keras.optimizers.deserialize = optimizers.deserialize
    wrap(backend.RandomGenerator, "__init__", _stateful_unless_seeded)
    Initializer._warn_reuse = lambda self: None


def _deserialize(stock: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
    """Take a bare name, such as ``"adam"``, for the old class. A saved config names its own."""
    if config["class_name"].lower() in map(str.lower, _OPTIMIZERS):
        kwargs["use_legacy_optimizer"] = True
    return stock(config, *args, **kwargs)


def _stateful_unless_seeded(
    stock: Callable[..., None], self: Any, seed: Any = None, rng_type: Any = None, **kwargs: Any
) -> None:
    """Draw from TensorFlow's own stream, which also follows ``tf.random.set_seed``."""
    if seed is None and rng_type == self.RNG_STATELESS:
        rng_type = self.RNG_LEGACY_STATEFUL
    stock(self, seed, rng_type, **kwargs)
