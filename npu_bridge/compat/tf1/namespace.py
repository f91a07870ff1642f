"""Turns the ``tensorflow`` module into the 1.x namespace. ``tf.compat.v2`` stays whole."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch

_PACKAGE_DIR = Path(tf.__file__).parent


@patch(When.TENSORFLOW_1, "`tensorflow`", "Is the 1.x namespace, with version 1 behaviour")
def install() -> None:
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    names = [name for name in dir(v1) if not name.startswith("_") and name != "compat"]
    vars(tf).update({name: getattr(v1, name) for name in names})
    tf.__all__ = sorted({*tf.__all__, *names})

    for name in list(sys.modules):
        if _is_public_api(name) and not name.startswith("tensorflow.compat"):
            del sys.modules[name]  # Imported earlier, so it is the v2 module.
    imports.redirect("tensorflow", _resolve)


def _is_public_api(name: str) -> bool:
    """Whether `name` is part of the API, and not of a real package such as ``python``."""
    root, *rest = name.split(".")
    return root == "tensorflow" and bool(rest) and not (_PACKAGE_DIR / rest[0]).exists()


def _resolve(name: str) -> ModuleType | None:
    return imports.attribute_of_parent(name) if _is_public_api(name) else None
