"""The parts of AscendCL that only a card can run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from npu_bridge.base.unsupported import unsupported


def absent_calls(module: str, reason: str) -> Callable[[str], Callable[..., NoReturn]]:
    """Return a module's ``__getattr__``, which gives calls that raise."""

    def find(name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return unsupported(f"{module}.{name}", reason)

    return find
