"""What happens inside each interpreter that the launcher starts.

TensorFlow 1 arrives with the first import that could see it. Until then a script can set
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

#: Names a function to call at the start of each interpreter, as ``module:function``. That gives a
#: second one, which is called once TensorFlow is on.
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
#: The parts of this package that turn nothing on by themselves, only by what they go on to import.
_PARTS_THAT_WAIT = (
    *("__main__", "acl", "base", "check", "cli", "convert", "compat.libraries", "compat.quiet"),
    *("ge", "inference", "launch", "log", "models", "options", "runtime"),
)


def prepare() -> None:
    defaults.apply()
    defaults.heed_later_exports()
    python_names.restore()
    libraries.amend_on_import()
    imports.stand_in("mindspore_lite", "npu_bridge.inference.lite")
    for name in ("horovod", "moxing"):
        imports.stand_in(name, f"npu_bridge.launch.packages.{name}")
    then = pkgutil.resolve_name(name)() if (name := variable(STARTUP_VARIABLE)) else None
    imports.before_first(_needs_tensorflow, functools.partial(_enable_tensorflow, then))


def _needs_tensorflow(name: str) -> bool:
    # This package counts too: enabling from the middle of its own imports would be circular.
    package, _, part = name.partition(".")
    if package == "npu_bridge":
        return not any(f"{part}.".startswith(f"{waiting}.") for waiting in _PARTS_THAT_WAIT)
    return name in _TENSORFLOW_PACKAGES


def _enable_tensorflow(then: Callable[[], None] | None) -> None:
    defaults.apply()  # The script may have chosen a device by now.
    importlib.import_module("npu_bridge.estimator")
    if then is not None:
        then()
