"""Byte counts as people read and write them."""

from __future__ import annotations

import re
from fractions import Fraction

from npu_bridge.base.messages import show

_BINARY_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_DECIMAL_UNITS = ("B", "kB", "MB", "GB", "TB")
_FACTORS = {
    "": 1,
    **{unit.lower(): 1024**power for power, unit in enumerate(_BINARY_UNITS)},
    **{unit.lower(): 1000**power for power, unit in enumerate(_DECIMAL_UNITS)},
}
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([a-z]*)")


def format_bytes(nbytes: int) -> str:
    """Return a size such as ``512 B``, ``1.5 MiB`` or ``32 GiB``, to two decimals."""
    power = 0
    while power + 1 < len(_BINARY_UNITS) and round(abs(nbytes) / 1024**power, 2) >= 1024:
        power += 1
    number = f"{nbytes / 1024**power:.2f}".rstrip("0").rstrip(".")
    return f"{number} {_BINARY_UNITS[power]}"


def parse_bytes(text: str) -> int:
    """Return the whole bytes in ``4096``, ``512MiB`` or ``1.5 GB``, in any letter case."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None or match[2] not in _FACTORS:
        raise ValueError(
            f"Expected a byte count or a size such as '512MiB'. Received: {show(text)}"
        )
    return int(Fraction(match[1]) * _FACTORS[match[2]])
