"""Amends a library's function in every module that has it, so that each import path gets it."""

from __future__ import annotations

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import wrapt

#: Takes the stock function, and then the arguments of the call.
Amendment = Callable[..., Any]


class Proxy(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Stands for a function written in C.

    It equals that function, by which NumPy dispatches to other kinds of array, and it does not
    become a method when a class holds it.
    """

    def __init__(self, stock: Callable[..., Any], ours: Amendment) -> None:
        super().__init__(stock)
        self._self_ours = ours

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._self_ours(self.__wrapped__, *args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> Any:
        return pkgutil.resolve_name, (f"{self.__wrapped__.__module__}:{self.__name__}",)

    def __deepcopy__(self, memo: object = None) -> Any:
        return self

    __copy__ = __deepcopy__


def replace(owner: Any, name: str, ours: Any) -> None:
    """Set a member of a class or a module. The latter's whole package then has `ours` instead."""
    if isinstance(owner, ModuleType):
        for names, key in _bindings(owner, getattr(owner, name)):
            names[key] = ours
    setattr(owner, name, ours)


def amend(owner: Any, name: str, ours: Amendment) -> None:
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def amended(*args: Any, **kwargs: Any) -> Any:
        return ours(stock, *args, **kwargs)

    replace(owner, name, amended)


def add_name(module: ModuleType, old: str, member: Any) -> None:
    """Give `member` its `old` name. A function gets it wherever the package has the new one."""
    vars(module).setdefault(old, member)
    if callable(member):
        for names, _ in _bindings(module, member):
            names.setdefault(old, member)


def renaming(keywords: dict[str, str | None]) -> Amendment:
    """`keywords` gives for each old one today's, or None if it changed no result."""

    def call(stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        pairs = ((keywords.get(keyword, keyword), value) for keyword, value in kwargs.items())
        return stock(*args, **{keyword: value for keyword, value in pairs if keyword})

    return call


def _bindings(module: ModuleType, member: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Among loaded modules. One that loads later takes the member from these."""
    package = module.__name__.partition(".")[0]
    for name, other in list(sys.modules.items()):
        if name.startswith(package) and name.partition(".")[0] == package:
            names = getattr(other, "__dict__", {})
            yield from [(names, key) for key, value in names.items() if value is member]
