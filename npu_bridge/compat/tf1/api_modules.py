"""Finds the modules that make up TensorFlow's public API.

TensorFlow holds several copies of each: ``tf.compat.v1``, ``tf.compat.v2.compat.v1`` and the one
that ``import tensorflow.compat.v1`` loads are different objects, and a script may hold any.
"""

from __future__ import annotations

import sys
from types import ModuleType

import tensorflow as tf


def _copies(suffix: str) -> list[ModuleType]:
    names = [name for name in sys.modules if name.startswith("tensorflow.")]
    return [sys.modules[name] for name in names if name.endswith(suffix)]


def v1_roots() -> list[ModuleType]:
    return _copies(".compat.v1")


def v2_roots() -> list[ModuleType]:
    """The v2 namespaces. ``tensorflow`` itself is one until `namespace.install` has run."""
    return [tf, *_copies(".compat.v2")]


def bind(roots: list[ModuleType], **members: object) -> None:
    for root in roots:
        for name, member in members.items():
            setattr(root, name, member)
