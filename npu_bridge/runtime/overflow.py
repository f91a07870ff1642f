"""What becomes of a value that is too large for its type. It holds for every device."""

from __future__ import annotations

_gives_inf = False


def set_overflow_gives_inf(gives_inf: bool) -> None:
    """Choose inf, as IEEE 754 has it, over the default: saturating, and raising a flag."""
    global _gives_inf
    _gives_inf = gives_inf


def overflow_gives_inf() -> bool:
    return _gives_inf
