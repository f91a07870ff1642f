"""Names of the adapter that cannot be emulated. They import, and raise when called."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

RDMA = "it needs a card's remote memory access (RDMA)"
EMBEDDING_SERVICE = "it needs the vendor's embedding service"


def unsupported(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"{name} cannot be emulated: {reason}. See docs/compatibility.md."
        )

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Raises ``NotImplementedError``: {reason}."
    return refuse


def all_unsupported(module: str, reason: str) -> Callable[[str], Callable[..., NoReturn]]:
    """The ``__getattr__`` of a module in which no name can be emulated."""

    def find(name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return unsupported(f"{module}.{name}", reason)

    return find
