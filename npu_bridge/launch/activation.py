"""Prepares each interpreter that the launcher starts.

TensorFlow 1 is enabled by the first import that needs it. Until then a script can set
``TF_CPP_MIN_LOG_LEVEL`` or its thread counts, and a one-line helper never pays for TensorFlow.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable

from npu_bridge.base.environment import variable
from npu_bridge.compat import imports, libraries
from npu_bridge.compat.libraries import python_names
from npu_bridge.launch import defaults

#: Names a function to call at the start of each interpreter, as ``module:function``. It returns a
#: second function, which is called once TensorFlow is enabled.
STARTUP_VARIABLE = "NPU_BRIDGE_STARTUP"
_TENSORFLOW_PACKAGES = {
    "hccl",
    "keras",
    "tensorflow",
    "tensorflow_core",
    "tensorflow_estimator",
    "tf_keras",
    "tf_slim",
}
#: Importing these parts of this package does not enable TensorFlow, unless they import it.
_LAZY_PARTS = (
    *("__main__", "acl", "base", "check", "cli", "convert", "compat.libraries", "compat.quiet"),
    *("ge", "inference", "launch", "log", "models", "options", "runtime"),
)


def prepare() -> None:
    defaults.apply()
    defaults.track_exports()
    python_names.restore()
    libraries.patch_on_import()
    imports.alias_if_missing("mindspore_lite", "npu_bridge.inference.lite")
    for name in ("horovod", "moxing"):
        imports.alias_if_missing(name, f"npu_bridge.launch.packages.{name}")
    callback = pkgutil.resolve_name(name)() if (name := variable(STARTUP_VARIABLE)) else None
    imports.before_first_import(_needs_tensorflow, functools.partial(_enable_tensorflow, callback))


def _needs_tensorflow(name: str) -> bool:
    # This package counts too: enabling from the middle of its own imports would be circular.
    package, _, part = name.partition(".")
    if package == "npu_bridge":
        return not any(f"{part}.".startswith(f"{lazy}.") for lazy in _LAZY_PARTS)
    return name in _TENSORFLOW_PACKAGES


def _enable_tensorflow(callback: Callable[[], None] | None) -> None:
    defaults.apply()  # The script may have chosen a device by now.
    importlib.import_module("npu_bridge.estimator")
    if callback is not None:
        callback()
