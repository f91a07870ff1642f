"""Replaces functions of other libraries."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def wrap(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    """Send calls to `ours`, with the stock function as its first argument."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ours(stock, *args, **kwargs)

    setattr(owner, name, wrapper)


@contextmanager
def wrapped(owner: Any, name: str, ours: Callable[..., Any]) -> Iterator[None]:
    stock = inspect.getattr_static(owner, name)
    wrap(owner, name, ours)
    try:
        yield
    finally:
        setattr(owner, name, stock)
