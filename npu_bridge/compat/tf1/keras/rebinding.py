"""Gives Keras 2 to a script that has imported Keras 3 before TensorFlow 1 was on."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import warnings
from types import FunctionType, ModuleType
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.installed import is_installed
from npu_bridge.compat.patches import When, patch

_KERAS_3 = re.compile(r"(?:keras(?:\.api)?(?:\._tf_keras\.keras)?|tensorflow\.keras)(?:\.|$)")


@patch(When.TENSORFLOW_1, "A script's names for Keras 3", "Are bound to Keras 2's")
def install() -> None:
    if not any(name.startswith("keras.src") for name in sys.modules):
        return
    stuck = []
    for name, module in list(sys.modules.items()):
        members = vars(module) if type(module) is ModuleType else {}
        file = members.get("__file__")
        if name == "__main__" or (isinstance(file, str) and not is_installed(file)):
            stuck += _rebind(members)
    if stuck:
        warnings.warn(
            f"{', '.join(stuck[:5])} came from Keras 3, which has no graph mode. Import "
            "npu_bridge.npu_init before Keras, and in a notebook restart the kernel.",
            stacklevel=2,
        )


def _rebind(members: dict[str, Any]) -> list[str]:
    """Gives the names of what was made with Keras 3, and so has no counterpart."""
    stuck = []
    for name, value in list(members.items()):
        if name.startswith("_") or not _is_from_keras_3(value):
            continue
        if (counterpart := _counterpart(value)) is None:
            stuck.append(name)
        else:
            members[name] = counterpart
    return stuck


def _is_from_keras_3(value: object) -> bool:
    if type(value) is ModuleType:
        return bool(_KERAS_3.match(value.__name__)) and value.__spec__ is not None
    kinds = value.__mro__ if isinstance(value, type) else type(value).__mro__
    origins = [kind.__module__ for kind in kinds]
    origins += [value.__module__] if isinstance(value, FunctionType) else []
    return any(str(origin).startswith("keras.src.") for origin in origins)


def _counterpart(value: Any) -> Any:
    if isinstance(value, ModuleType):
        paths = [value.__name__]
    else:
        is_named = isinstance(value, type | FunctionType)
        exported = vars(value).get("_api_export_path", []) if is_named else []
        paths = [exported] if isinstance(exported, str) else exported
    for path in paths:
        parts = filter(None, _KERAS_3.sub("", path).split("."))
        with contextlib.suppress(AttributeError):
            return functools.reduce(getattr, parts, tf.keras)
    return None
