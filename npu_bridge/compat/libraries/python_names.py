"""The names of Python 3.7's standard library that scripts use and later releases removed."""

from __future__ import annotations

import collections
import collections.abc
import importlib
import sys
import time
from types import ModuleType
from typing import Any

from npu_bridge.compat.patches import When, patch

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


@patch(
    When.LAUNCHED,
    "`collections`, `time`, `inspect`, `imp`, `multiprocessing`",
    "Have [their removed names](launcher.md#removed-names)",
)
def restore() -> None:
    import inspect

    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc)[name])
    vars(time).setdefault("clock", time.process_time)
    vars(inspect).setdefault(
        "getargspec", lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4])
    )
    if sys.version_info >= (3, 12):
        sys.modules.setdefault("imp", imp_module())
    if sys.version_info >= (3, 14):
        import multiprocessing.context

        # Scripts hand lambdas to their workers, and have no guard around their main part.
        default = multiprocessing.context._default_context
        default._default_context = multiprocessing.get_context("fork")


def imp_module() -> ModuleType:
    """The part of ``imp`` that scripts use."""
    module = ModuleType("imp")
    vars(module).update(load_source=_load_source, new_module=ModuleType, reload=importlib.reload)
    return module


def _load_source(name: str, pathname: str, file: Any = None) -> ModuleType:
    from importlib import machinery, util

    loader = machinery.SourceFileLoader(name, pathname)
    spec = util.spec_from_file_location(name, pathname, loader=loader)
    assert spec is not None  # Only without a loader.
    module = sys.modules[name] = util.module_from_spec(spec)
    loader.exec_module(module)
    return module
