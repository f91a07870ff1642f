"""The names of Python 3.7's standard library that scripts use and later releases removed."""

from __future__ import annotations

import collections
import collections.abc
import importlib
import math
import os
import sys
import time
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

import wrapt

from npu_bridge.compat.patches import When, patch, set_members

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def _amend_random(random: Any) -> None:
    sample, randrange = random.Random.sample, random.Random.randrange

    def sample_of_any(self: Any, population: Any, k: int, **options: Any) -> Any:
        is_set = isinstance(population, collections.abc.Set)
        return sample(self, tuple(population) if is_set else population, k, **options)

    def randrange_of_floats(self: Any, *args: Any, **kwargs: Any) -> Any:
        whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in args)
        return randrange(self, *whole, **kwargs)

    random.Random.sample, random.sample = sample_of_any, MethodType(sample_of_any, random._inst)
    if sys.version_info >= (3, 12):
        random.Random.randrange = randrange_of_floats
        random.randrange = MethodType(randrange_of_floats, random._inst)


def _amend_elements(tree: Any) -> None:
    set_members(tree.Element, getchildren=lambda self: list(self), getiterator=tree.Element.iter)
    tree.ElementTree.getiterator = tree.ElementTree.iter


def _amend_platform(platform: Any) -> None:
    def linux_distribution() -> tuple[str, ...]:
        release = platform.freedesktop_os_release()
        return tuple(release.get(key, "") for key in ("NAME", "VERSION_ID", "VERSION_CODENAME"))

    platform.dist = platform.linux_distribution = linux_distribution


def _of_standard_library(amend: Callable[[Any], None]) -> Callable[[Any], None]:
    """Not of a script's own random.py."""
    folder = os.path.dirname(os.__file__)
    return lambda module: amend(module) if module.__file__.startswith(folder) else None


_AMENDMENTS: dict[str, Callable[[Any], None]] = {
    "fractions": lambda fractions: setattr(fractions, "gcd", math.gcd),
    "platform": _amend_platform,
    "random": _amend_random,
    "threading": lambda threading: setattr(threading.Thread, "isAlive", threading.Thread.is_alive),
    "xml.etree.ElementTree": _amend_elements,
}


@patch(
    When.LAUNCHED,
    "The standard library",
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
    for name, amend in _AMENDMENTS.items():
        wrapt.register_post_import_hook(_of_standard_library(amend), name)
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
