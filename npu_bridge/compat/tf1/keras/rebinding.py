"""Gives Keras 2 to a script that has imported Keras 3 before TensorFlow 1 was on."""

from __future__ import annotations

import functools
import re
import sys
import sysconfig
import traceback
import warnings
from types import FunctionType, ModuleType
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.installed import is_installed, is_library
from npu_bridge.compat.patches import When, patch

_KERAS_3 = re.compile(r"(?:keras(?:\.api)?(?:\._tf_keras\.keras)?|tensorflow\.keras)(?:\.|$)")
#: Skipping these folders is quicker than asking `is_installed`.
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


@patch(When.TENSORFLOW_1, "Names imported from Keras 3", "Refer to Keras 2 instead")
def install() -> None:
    unbound = set[str]()
    for name, module in list(sys.modules.items()):
        members = vars(module) if type(module) is ModuleType else {}
        file = members.get("__file__")
        may_be_users = isinstance(file, str) and not file.startswith(_LIBRARIES)
        if name == "__main__" or (may_be_users and not is_installed(file)):
            unbound.update(_rebind(members))
    if unbound:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        # A warning's level does not count the frames of the import system.
        counted = (f for f in frames if not f.f_code.co_filename.startswith("<frozen importlib"))
        warnings.warn(
            f"{', '.join(sorted(unbound)[:5])} came from Keras 3, which has no graph mode. Import "
            "npu_bridge.npu_init before Keras, and in a notebook restart the kernel.",
            stacklevel=next((i for i, f in enumerate(counted, 1) if not is_library(f)), 1),
        )


def _rebind(members: dict[str, Any]) -> list[str]:
    """Replace Keras 3's members with Keras 2's. Returns the names that have no counterpart."""
    unbound = []
    for name, value in list(members.items()):
        if type(value).__name__ == "KerasLazyLoader":  # As after: from tensorflow import keras
            members[name] = tf.keras
        elif not name.startswith("_") and _is_from_keras_3(value):
            paths = _public_paths(value)
            members[name] = next(filter(None, map(_in_keras_2, paths)), value)
            unbound += [] if paths else [name]
    return unbound


def _is_from_keras_3(value: Any) -> bool:
    if type(value) is ModuleType:
        return bool(_KERAS_3.match(value.__name__)) and value.__spec__ is not None
    kinds = value.__mro__ if issubclass(type(value), type) else type(value).__mro__
    origins = [kind.__module__ for kind in kinds]
    origins += [value.__module__] if type(value) is FunctionType else []
    return any(str(origin).startswith("keras.src.") for origin in origins)


def _public_paths(value: Any) -> list[str]:
    if isinstance(value, ModuleType):
        return [value.__name__]
    is_named = isinstance(value, type | FunctionType)
    exported = vars(value).get("_api_export_path", []) if is_named else []
    return [exported] if isinstance(exported, str) else list(exported)


def _in_keras_2(path: str) -> Any:
    parts = filter(None, _KERAS_3.sub("", path).split("."))
    return functools.reduce(lambda owner, part: getattr(owner, part, None), parts, tf.keras)
