"""Prepares each interpreter that the launcher starts.

The script's dialect is enabled by the first import that needs it. Until then a script can set
``TF_CPP_MIN_LOG_LEVEL`` or its thread counts, and a one-line helper never pays for TensorFlow.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import pkgutil
import sys
import traceback
from collections.abc import Callable

from npu_bridge.base.environment import variable
from npu_bridge.compat import imports, libraries, sources, tf2
from npu_bridge.compat.libraries import python_names
from npu_bridge.launch import ais_bench_names, defaults, dialect

#: Names a function to call at the start of each interpreter, as ``module:function``. It returns a
#: second function, which is called once TensorFlow is enabled.
STARTUP_VARIABLE = "NPU_BRIDGE_STARTUP"
_TENSORFLOW_PACKAGES = {
    "hccl",
    "keras",
    "npu_device",
    "tensorflow",
    "tensorflow_addons",
    "tensorflow_core",
    "tensorflow_estimator",
    "tf_keras",
    "tf_slim",
}
#: Importing these parts of this package does not enable TensorFlow, unless they import it.
_LAZY_PARTS = (
    *("__main__", "acl", "acl_c", "base", "check", "cli", "convert", "compat.libraries"),
    *("compat.quiet", "ge", "inference", "launch", "log", "models", "options", "runtime"),
)


def prepare() -> None:
    sources.main_program()
    defaults.apply()
    defaults.track_exports()
    python_names.restore()
    libraries.patch_on_import()
    imports.alias_if_missing("mindspore_lite", "npu_bridge.inference.lite")
    for name in ("aclruntime", "horovod", "moxing"):
        imports.alias_if_missing(name, f"npu_bridge.launch.packages.{name}")
    ais_bench_names.provide()
    callback = pkgutil.resolve_name(name)() if (name := variable(STARTUP_VARIABLE)) else None
    imports.before_first_import(_needs_tensorflow, functools.partial(_enable_tensorflow, callback))


def _needs_tensorflow(name: str) -> bool:
    # This package counts too: enabling from the middle of its own imports would be circular.
    package, _, part = name.partition(".")
    if package == "npu_bridge":
        return not any(f"{part}.".startswith(f"{lazy}.") for lazy in _LAZY_PARTS)
    return name in _TENSORFLOW_PACKAGES


def _enable_tensorflow(callback: Callable[[], None] | None, first_import: str) -> None:
    defaults.apply()  # The script may have chosen a device by now.
    if (dialect.requested() or _guess(first_import)) == 2:
        tf2.enable()
        imports.add_rule(_refuse_adapter_1)
    else:
        importlib.import_module("npu_bridge.estimator")
        imports.add_rule(_refuse_adapter_2)
    if callback is not None:
        callback()


def _guess(first_import: str) -> int:
    signs = sources.of_running_script()
    if first_import == "npu_device":
        signs = dataclasses.replace(signs, imports_npu_device=True)
    return dialect.to_run(signs)


def _refuse_adapter_2(name: str, path: imports.SearchPath) -> None:
    if name == "npu_device" and imports.is_importing():
        raise _wrong_dialect(name, 2)


def _refuse_adapter_1(name: str, path: imports.SearchPath) -> None:
    """Refuse the script's own import of a path that would turn TensorFlow 1 on."""
    if name in ("npu_bridge.npu_init", "npu_bridge.estimator") and imports.is_importing():
        frames = traceback.walk_stack(sys._getframe())  # noqa: SLF001
        importers = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        is_ours = any(each.startswith(("npu_device.", "npu_bridge.eager.")) for each in importers)
        if not is_ours and sys.modules["tensorflow"].executing_eagerly():
            raise _wrong_dialect(name, 1)


def _wrong_dialect(module: str, needed: int) -> ModuleNotFoundError:
    """Return the error for the other dialect's adapter, which a card's host would not have."""
    return ModuleNotFoundError(
        f"{module} is for TensorFlow {needed}, but the launcher has started this script with "
        f"TensorFlow {3 - needed}. {sources.how_to_choose(needed)}"
    )
