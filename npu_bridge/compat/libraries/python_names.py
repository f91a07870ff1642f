"""Restores the names and behaviour of Python 3.7 that later releases removed."""

from __future__ import annotations

import builtins
import collections
import collections.abc
import importlib
import io
import math
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from npu_bridge.compat.libraries import bindings
from npu_bridge.compat.patches import When, patch, set_members, wrap

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def _patch_random(random: Any) -> None:
    def sample(stock: Any, self: Any, population: Any, k: int, **options: Any) -> Any:
        is_set = isinstance(population, collections.abc.Set)
        return stock(self, tuple(population) if is_set else population, k, **options)

    def seed(stock: Any, self: Any, a: Any = None, version: int = 2) -> None:
        is_plain = isinstance(a, int | float | str | bytes | bytearray | None)
        stock(self, a if is_plain else hash(a) % 2**64, version)

    def shuffle(stock: Any, self: Any, x: Any, random: Any = None) -> None:
        if random is None:
            stock(self, x)
            return
        for last in range(len(x) - 1, 0, -1):
            other = int(random() * (last + 1))
            x[last], x[other] = x[other], x[last]

    wrappers: dict[str, Any] = {"sample": sample, "seed": seed, "shuffle": shuffle}
    if sys.version_info >= (3, 12):
        wrappers["randrange"] = _with_whole_floats
    for name, ours in wrappers.items():
        wrap(random.Random, name, ours)
        setattr(random, name, getattr(random._inst, name))


def _with_whole_floats(stock: Any, *args: Any, **kwargs: Any) -> Any:
    return stock(
        *(int(x) if isinstance(x, float) and x.is_integer() else x for x in args), **kwargs
    )


def _open(stock: Any, file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
    """Call ``open`` without the mode ``U``, since universal newlines are now the default."""
    if isinstance(mode, str) and "U" in mode:
        mode = "r" + mode.replace("U", "").replace("r", "")
    return stock(file, mode, *args, **kwargs)


def _patch_configparser(configparser: Any) -> None:
    vars(configparser).setdefault("SafeConfigParser", configparser.ConfigParser)
    configparser.RawConfigParser.readfp = configparser.RawConfigParser.read_file


def _patch_elements(tree: Any) -> None:
    set_members(tree.Element, getchildren=lambda self: list(self), getiterator=tree.Element.iter)
    tree.ElementTree.getiterator = tree.ElementTree.iter


def _patch_platform(platform: Any) -> None:
    def linux_distribution() -> tuple[str, ...]:
        release = platform.freedesktop_os_release()
        return tuple(release.get(key, "") for key in ("NAME", "VERSION_ID", "VERSION_CODENAME"))

    platform.dist = platform.linux_distribution = linux_distribution


def _of_standard_library(apply: Callable[[Any], None]) -> Callable[[Any], None]:
    """Return an import hook that calls `apply`, but not for a script's own ``random.py``."""
    folder = os.path.dirname(os.__file__)

    def hook(module: Any) -> None:
        if getattr(module, "__file__", folder).startswith(folder):
            apply(module)

    return hook


_PATCHES: dict[str, Callable[[Any], None]] = {
    "array": lambda array: set_members(
        array.array, tostring=array.array.tobytes, fromstring=array.array.frombytes
    ),
    "base64": lambda base64: vars(base64).update(
        encodestring=base64.encodebytes, decodestring=base64.decodebytes
    ),
    "configparser": _patch_configparser,
    "fractions": lambda fractions: setattr(fractions, "gcd", math.gcd),
    "html.parser": lambda parser: setattr(
        parser.HTMLParser, "unescape", staticmethod(parser.unescape)
    ),
    "json": lambda json: wrap(json.JSONDecoder, "__init__", bindings.renaming({"encoding": None})),
    "platform": _patch_platform,
    "random": _patch_random,
    "threading": lambda threading: setattr(threading.Thread, "isAlive", threading.Thread.is_alive),
    "xml.etree.ElementTree": _patch_elements,
}


@patch(
    When.LAUNCHED,
    "The standard library, `open`, `__main__.__file__`",
    "Are [as in Python 3.7](launcher.md#removed-names)",
)
def restore() -> None:
    import inspect

    if sys.argv[0][:1] not in ("", "-"):
        # The path as it was typed. Python sets its own, an absolute one, only if there is none.
        vars(sys.modules["__main__"]).setdefault("__file__", sys.argv[0])
        vars(sys.modules["__main__"]).setdefault("__cached__", None)
    if sys.version_info >= (3, 11):
        builtins.open = io.open = bindings.Proxy(open, _open)
    math.factorial = bindings.Proxy(math.factorial, _with_whole_floats)
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc)[name])
    vars(time).setdefault("clock", time.process_time)
    vars(inspect).setdefault(
        "getargspec", lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4])
    )
    for name, apply in _PATCHES.items():
        wrapt.register_post_import_hook(_of_standard_library(apply), name)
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
