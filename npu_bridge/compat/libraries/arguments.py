"""Calls that NumPy 1.18 and PyYAML 5 accepted and later releases refuse."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from types import GeneratorType
from typing import Any

from npu_bridge.compat import patches
from npu_bridge.compat.installed import is_library
from npu_bridge.compat.libraries import bindings

Stock = Callable[..., Any]


def patch_numpy(np: Any) -> None:
    for name in ("array", "asarray", "asanyarray"):
        bindings.replace(np, name, _converting_as_before(getattr(np, name)))
    # Such functions as reshape, delete and array_split take their lists through this.
    bindings.wrap(np._core.fromnumeric, "_array_converter", _with_lists_as_arrays)
    quantiles = "percentile quantile nanpercentile nanquantile"
    wrappers: dict[str, bindings.Wrapper] = {
        "histogram histogram2d histogramdd": bindings.renaming({"normed": "density"}),
        "linspace": _linspace,
        "loadtxt": _loadtxt,
        quantiles: bindings.renaming({"interpolation": "method"}),
        "reshape": _reshape,
        "save": bindings.renaming({"fix_imports": None}),
        "stack hstack vstack dstack column_stack": _stack,
        "sum": _sum,
        "unravel_index": bindings.renaming({"dims": "shape"}),
    }
    for names, ours in wrappers.items():
        for name in names.split():
            bindings.replace(np, name, bindings.Proxy(getattr(np, name), ours))


def patch_flags(flags: Any) -> None:
    """Let an enum flag have one string for its values. Any part of the string is then allowed."""

    def init(stock: Any, self: Any, enum_values: Any, *args: Any, **kwargs: Any) -> None:
        is_text = isinstance(enum_values, str)
        stock(self, list(enum_values) if is_text else enum_values, *args, **kwargs)
        if is_text:
            self.enum_values = enum_values

    patches.wrap(flags.EnumParser, "__init__", init)


def patch_yaml(yaml: Any) -> None:
    def load(stock: Stock, stream: Any, Loader: type | None = None) -> Any:
        return stock(stream, Loader or yaml.FullLoader)

    if hasattr(yaml, "FullLoader"):
        for name in ("load", "load_all"):
            bindings.wrap(yaml, name, load)


def _with_lists_as_arrays(stock: Stock, *values: Any) -> Any:
    asarray = sys.modules["numpy"].asarray
    return stock(*(asarray(x) if isinstance(x, list | tuple) else x for x in values))


def _linspace(stock: Stock, start: Any, stop: Any, num: Any = 50, *args: Any, **kwargs: Any) -> Any:
    return stock(start, stop, int(num), *args, **kwargs)


def _reshape(stock: Stock, *args: Any, **kwargs: Any) -> Any:
    named = [kwargs.pop(name) for name in ("a", "newshape") if name in kwargs]
    return stock(*args, *named, **kwargs)


def _stack(stock: Stock, *args: Any, **kwargs: Any) -> Any:
    if args and isinstance(args[0], Iterable) and not hasattr(args[0], "__getitem__"):
        args = (list(args[0]), *args[1:])
    return stock(*args, **kwargs)


def _sum(stock: Stock, a: Any, *args: Any, **kwargs: Any) -> Any:
    """Call ``np.sum``, or Python's own ``sum`` for a generator."""
    if not isinstance(a, GeneratorType):
        return stock(a, *args, **kwargs)
    if (out := kwargs.get("out")) is None:
        return sum(a)
    out[...] = sum(a)
    return out


def _converting_as_before(convert: Stock) -> Stock:
    """Wrap `convert` to accept ragged rows, copy despite ``copy=False``, and wrap integers."""

    @functools.wraps(convert)
    def converting(*args: Any, **kwargs: Any) -> Any:
        try:
            return convert(*args, **kwargs)
        except (ValueError, OverflowError) as error:
            if not args or _is_for_a_library():  # Libraries rely on these errors.
                raise
            dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
            if "inhomogeneous" in str(error) and dtype is None:
                args, kwargs = args[:1], kwargs | {"dtype": object}
            elif "avoid copy" in str(error) and kwargs.get("copy") is False:
                kwargs["copy"] = None
            elif "out of bounds for" in str(error) and dtype is not None:
                args = (convert(args[0]).astype(dtype), *args[1:])
            else:
                raise
        return converting(*args, **kwargs)

    return converting


def _is_for_a_library() -> bool:
    """Whether the first caller outside NumPy is a library, and not a script."""
    frame = sys._getframe()
    inside = ("numpy.", f"{__package__}.")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(inside):
        frame = frame.f_back
    return is_library(frame)


def _loadtxt(stock: Stock, fname: Any, *args: Any, **kwargs: Any) -> Any:
    """Call ``np.loadtxt``, also with a long delimiter, such as MovieLens's ``::``."""
    delimiter, unit_separator = kwargs.get("delimiter"), "\x1f"
    if not isinstance(delimiter, str) or len(delimiter) < 2:
        return stock(fname, *args, **kwargs)
    if isinstance(fname, str | os.PathLike):
        with open(fname, encoding=kwargs.get("encoding")) as file:
            return _loadtxt(stock, file, *args, **kwargs)
    texts = (line.decode("latin1") if isinstance(line, bytes) else line for line in fname)
    lines = (text.replace(delimiter, unit_separator) for text in texts)
    return stock(lines, *args, **kwargs | {"delimiter": unit_separator})
