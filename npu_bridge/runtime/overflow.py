"""What becomes of a value that is too large for its type. It holds for every device."""

from __future__ import annotations

from collections.abc import Callable

_gives_inf = False
_followers: list[Callable[[bool], object]] = []


def set_overflow_gives_inf(gives_inf: bool) -> None:
    """Choose inf, as IEEE 754 has it, over the default: saturating, and raising a flag."""
    global _gives_inf
    _gives_inf = gives_inf
    for follower in _followers:
        follower(gives_inf)


def overflow_gives_inf() -> bool:
    return _gives_inf


def follow(follower: Callable[[bool], object]) -> None:
    """Tell `follower` of the choice, now and whenever it changes."""
    _followers.append(follower)
    follower(_gives_inf)
