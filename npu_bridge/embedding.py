"""The vendor's embedding service. Every name in it raises when called."""

from collections.abc import Callable
from typing import NoReturn

from npu_bridge.base.unsupported import EMBEDDING_SERVICE, unsupported


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return unsupported(f"npu_embedding.{name}", EMBEDDING_SERVICE)
