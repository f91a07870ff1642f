"""The setting of whether a value that overflows saturates or gives inf, on every device."""

from __future__ import annotations

from collections.abc import Callable

from npu_bridge.runtime.chips import Chip, Overflow
from npu_bridge.runtime.machine import chosen_chip

_gives_inf: bool | None = None
_listeners: list[Callable[[bool | None], object]] = []


def set_overflow_gives_inf(gives_inf: bool | None) -> None:
    """Choose inf, as IEEE 754 has it, or saturation with a flag. None is the chip's default."""
    global _gives_inf
    _gives_inf = gives_inf
    for listener in _listeners:
        listener(gives_inf)


def overflow_of(chip: Chip | None) -> Overflow:
    """Return how `chip` overflows. With no chip named, a script may choose."""
    return chip.overflow if chip else Overflow.SATURATES_BY_DEFAULT


def overflow_gives_inf(overflow: Overflow | None = None) -> bool:
    """Whether an overflow gives inf now, by default on the chosen chip."""
    overflow = overflow or overflow_of(chosen_chip())
    if _gives_inf is None or overflow is Overflow.SATURATES:
        return overflow is Overflow.INF_BY_DEFAULT
    return _gives_inf


def follow(listener: Callable[[bool | None], object]) -> None:
    """Tell `listener` of the choice, now and whenever it changes."""
    _listeners.append(listener)
    listener(_gives_inf)
