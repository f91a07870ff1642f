"""The setting of whether a value that overflows saturates or gives inf, on every device."""

from __future__ import annotations

from collections.abc import Callable

_gives_inf = False
_listeners: list[Callable[[bool], object]] = []


def set_overflow_gives_inf(gives_inf: bool) -> None:
    """Choose inf, as IEEE 754 has it, over the default: saturating, and raising a flag."""
    global _gives_inf
    _gives_inf = gives_inf
    for listener in _listeners:
        listener(gives_inf)


def overflow_gives_inf() -> bool:
    return _gives_inf


def follow(listener: Callable[[bool], object]) -> None:
    """Tell `listener` of the choice, now and whenever it changes."""
    _listeners.append(listener)
    listener(_gives_inf)
