"""The registry of all that this package changes in other libraries.

Each change is made by a function that `patch` has marked. docs/patches.md is written from them.
"""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_IMMUTABLE_TYPE = 1 << 8


class When(enum.Enum):
    LAUNCHED = "Under the launcher"
    TENSORFLOW = "With either TensorFlow"
    TENSORFLOW_1 = "With TensorFlow 1"
    TENSORFLOW_2 = "With TensorFlow 2, under the launcher"
    DEVICE = "With the adapter's import paths"
    ASKED = "On request"


class Patch(NamedTuple):
    when: When
    target: str
    effect: str


REGISTRY: list[Patch] = []


def patch(when: When, target: str, effect: str) -> Callable[[Callable[[], T]], Callable[[], T]]:
    """Register the decorated function as a patch of `target`, and make it run only once."""
    REGISTRY.append(Patch(when, target, effect))
    return functools.cache


def wrap(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    """Send calls to `ours`, with the stock function as its first argument."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ours(stock, *args, **kwargs)

    setattr(owner, name, wrapper)


def set_members(kind: type, **members: object) -> None:
    """Set members of a type written in C, by briefly clearing its immutable flag."""
    import ctypes

    flags_offset = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(kind) + flags_offset)
    if flags.value != kind.__flags__:
        raise ImportError(f"npu_bridge does not know how Python {sys.version} lays out its types.")
    flags.value &= ~_IMMUTABLE_TYPE
    try:
        for name, member in members.items():
            setattr(kind, name, member)
    finally:
        flags.value |= _IMMUTABLE_TYPE


@contextmanager
def wrapped(owner: Any, name: str, ours: Callable[..., Any]) -> Iterator[None]:
    stock = inspect.getattr_static(owner, name)
    wrap(owner, name, ours)
    try:
        yield
    finally:
        setattr(owner, name, stock)
