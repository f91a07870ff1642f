"""Calls that NumPy 1.18 and PyYAML 5 accepted and later releases refuse."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from npu_bridge.compat.imports import is_installed


def amend_numpy(np: Any) -> None:
    vars(np).update(
        array=_accepting_ragged(np.array),
        asarray=_accepting_ragged(np.asarray),
        loadtxt=_accepting_long_delimiters(np.loadtxt),
    )


def amend_yaml(yaml: Any) -> None:
    if hasattr(yaml, "FullLoader"):
        for name in ("load", "load_all"):
            setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _accepting_ragged(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Rows of different lengths make an array of objects, unless a type was asked for."""

    @functools.wraps(convert)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        try:
            return convert(*args, **kwargs)
        except ValueError as error:
            untyped = len(args) == 1 and kwargs.get("dtype") is None
            # Libraries rely on the error.
            installed = is_installed(sys._getframe(1).f_code.co_filename)
            if installed or not untyped or "inhomogeneous" not in str(error):
                raise
        return convert(*args, **kwargs | {"dtype": object})

    return accepting


def _accepting_long_delimiters(loadtxt: Callable[..., Any]) -> Callable[..., Any]:
    """MovieLens, for one, separates its columns with ``::``."""
    unit_separator = "\x1f"

    @functools.wraps(loadtxt)
    def accepting(fname: Any, *args: Any, **kwargs: Any) -> Any:
        delimiter = kwargs.get("delimiter")
        if not isinstance(delimiter, str) or len(delimiter) < 2:
            return loadtxt(fname, *args, **kwargs)
        if isinstance(fname, str | os.PathLike):
            with open(fname, encoding=kwargs.get("encoding")) as file:
                return accepting(file, *args, **kwargs)
        texts = (line.decode("latin1") if isinstance(line, bytes) else line for line in fname)
        lines = (text.replace(delimiter, unit_separator) for text in texts)
        return loadtxt(lines, *args, **kwargs | {"delimiter": unit_separator})

    return accepting


def _with_default_loader(load: Callable[..., Any], default: type) -> Callable[..., Any]:
    @functools.wraps(load)
    def with_default(stream: Any, Loader: type | None = None) -> Any:
        return load(stream, Loader or default)

    return with_default
