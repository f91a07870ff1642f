"""Patches a library's function in every module that has it, so that each import path gets it."""

from __future__ import annotations

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

#: Takes the stock function, and then the arguments of the call.
Wrapper = Callable[..., Any]


class Proxy:
    """Wraps a function written in C.

    It equals that function, by which NumPy dispatches to other kinds of array, and it does not
    become a method when a class holds it. wrapt's proxies would look like dicts to pandas.
    """

    autograph_info__ = None  # AutoGraph calls such an object as it is.

    def __init__(self, stock: Callable[..., Any], ours: Wrapper) -> None:
        functools.update_wrapper(self, stock)
        self._stock, self._ours = stock, ours

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._ours(self._stock, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._stock

    def __hash__(self) -> int:
        return hash(self._stock)

    def __repr__(self) -> str:
        return repr(self._stock)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (f"{self._stock.__module__}:{self._stock.__name__}",)


def replace(owner: Any, name: str, ours: Any) -> None:
    """Set a member of a class, or replace a module's member throughout its package."""
    if isinstance(owner, ModuleType):
        for names, key in _bindings(owner, getattr(owner, name)):
            names[key] = ours
    setattr(owner, name, ours)


def wrap(owner: Any, name: str, ours: Wrapper) -> None:
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ours(stock, *args, **kwargs)

    replace(owner, name, wrapper)


def add_name(module: ModuleType, old: str, member: Any) -> None:
    """Give `member` its `old` name. A function gets it wherever the package has the new one."""
    vars(module).setdefault(old, member)
    if callable(member):
        for names, _ in _bindings(module, member):
            names.setdefault(old, member)


def renaming(keywords: dict[str, str | None]) -> Wrapper:
    """Return a wrapper that maps old keywords to today's, and drops those that map to None."""

    def call(stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        pairs = ((keywords.get(keyword, keyword), value) for keyword, value in kwargs.items())
        return stock(*args, **{keyword: value for keyword, value in pairs if keyword})

    return call


def _bindings(module: ModuleType, member: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each namespace and name that holds `member`, in the package's loaded modules."""
    package = module.__name__.partition(".")[0]
    for name, other in list(sys.modules.items()):
        if name.startswith(package) and name.partition(".")[0] == package:
            names = getattr(other, "__dict__", {})
            yield from [(names, key) for key, value in names.items() if value is member]
