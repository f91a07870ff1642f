"""What happens inside each interpreter that the launcher starts.

TensorFlow 1 arrives with the first import that could see it. Until then a script can set
``TF_CPP_MIN_LOG_LEVEL`` or its thread counts, and a one-line helper never pays for TensorFlow.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from npu_bridge.launch import defaults
from npu_bridge.compat import libraries
from npu_bridge.compat.libraries import python_names

_TENSORFLOW_PACKAGES = {
    "hccl",
    "keras",
    "tensorflow",
    "tensorflow_core",
    "tensorflow_estimator",
    "tf_keras",
    "tf_slim",
}
#: Parts of this package that turn nothing on by themselves, only by what they go on to import.
_PARTS_THAT_WAIT = {
    "",
    "__main__",
    "acl",
    "base",
    "check",
    "cli",
    "ge",
    "inference",
    "log",
    "options",
    "runtime",
    "unsupported",
}


class _FirstImport:
    """A finder and loader that calls `action` ahead of the first import that `matches`."""

    def __init__(self, matches: Callable[[str], bool], action: Callable[[], None]) -> None:
        self._matches = matches
        self._action = action
        self._waiting = True

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (self._waiting and self._matches(fullname)):
            return None
        # The caller may only want to know where the package is, so the action waits for a load.
        spec = PathFinder.find_spec(fullname, path) or ModuleSpec(fullname, None)
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules.pop(name, None)
        if self._waiting:
            self._waiting = False
            try:
                self._action()
            except BaseException:
                self._waiting = True  # A script that catches this must not get TensorFlow 2 next.
                raise
        # Python hands out what this leaves in sys.modules. The copy is for importlib.util.
        vars(module).update(vars(importlib.import_module(name)))


def prepare() -> None:
    defaults.set_defaults(os.environ)
    defaults.heed_later_exports()
    python_names.restore()
    enable_tensorflow = functools.partial(_enable_tensorflow, _start_check())
    sys.meta_path[:0] = [
        _FirstImport(_needs_tensorflow, enable_tensorflow),
        _FirstImport("numpy".__eq__, _restore_numpy),
        libraries.Finder(),
    ]


def _start_check() -> Callable[[], None] | None:
    """Under ``npu-bridge check``, start watching. Gives what to call once TensorFlow is there."""
    if "NPU_BRIDGE_CHECK_FOLDER" not in os.environ:
        return None
    from npu_bridge.check import protocol, watch

    folder, steps = os.environ[protocol.FOLDER_VARIABLE], os.environ[protocol.STEPS_VARIABLE]
    return watch.Watch(Path(folder), int(steps)).attach_to_tensorflow


def _needs_tensorflow(name: str) -> bool:
    # This package counts too: enabling from the middle of its own imports would be circular.
    package, _, part = name.partition(".")
    if package == "npu_bridge":
        return part.partition(".")[0] not in _PARTS_THAT_WAIT
    return name in _TENSORFLOW_PACKAGES


def _enable_tensorflow(then: Callable[[], None] | None) -> None:
    defaults.set_defaults(os.environ)  # The script may have chosen a device by now.
    importlib.import_module("npu_bridge.estimator")
    if then is not None:
        then()


def _restore_numpy() -> None:
    from npu_bridge.compat.libraries import numpy_names

    numpy_names.restore()
