"""Where the loops of TensorFlow 2's Keras take their steps from, which is private to it."""

from __future__ import annotations

import importlib
from typing import Any


def step_generator() -> tuple[Any, str]:
    """Return the owner and the name of the generator of an epoch's steps."""
    return importlib.import_module("tf_keras.src.engine.data_adapter").DataHandler, "steps"
