"""Replaces functions of other libraries for as long as a check lasts."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


class Patches(ExitStack):
    """Closing it puts everything back."""

    def set(self, owner: Any, name: str, value: Any) -> None:
        self.callback(setattr, owner, name, inspect.getattr_static(owner, name))
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, ours: Callable[..., Any]) -> None:
        """Send calls to `ours`, with the stock function as its first argument."""
        stock = getattr(owner, name)

        @functools.wraps(stock, updated=())
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return ours(stock, *args, **kwargs)

        # A built-in function that a class keeps as an attribute is not bound, so nor may ours be.
        is_builtin = inspect.isbuiltin(stock) and not inspect.isclass(owner)
        self.set(owner, name, functools.partial(ours, stock) if is_builtin else wrapper)

    def translate(
        self, owner: Any, name: str, position: int, keyword: str, convert: Callable[[Any], Any]
    ) -> None:
        """Pass one argument of a function through `convert`."""

        def call(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if position < len(args):
                args = (*args[:position], convert(args[position]), *args[position + 1 :])
            elif keyword in kwargs:
                kwargs[keyword] = convert(kwargs[keyword])
            return stock(*args, **kwargs)

        self.wrap(owner, name, call)
