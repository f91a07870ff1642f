"""Submodules that are imported on first use."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any


def submodules(package: str) -> Callable[[str], Any]:
    """Return the ``__getattr__`` by which `package` imports a submodule that is asked for."""

    def find(name: str) -> Any:
        if name.startswith("_") or not importlib.util.find_spec(f"{package}.{name}"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return find
