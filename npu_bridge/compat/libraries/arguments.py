"""Calls that NumPy 1.18 and PyYAML 5 accepted and later releases refuse."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import wrapt

from npu_bridge.compat.installed import is_installed

_TAKE_ROWS = ("save", "savez", "savez_compressed", "shape")
_STACKS = ("stack", "hstack", "vstack", "dstack", "column_stack")


def amend_numpy(np: Any) -> None:
    vars(np).update(
        array=_accepting_ragged(_copying_if_needed(np.array)),
        asarray=_accepting_ragged(np.asarray),
        asanyarray=_accepting_ragged(np.asanyarray),
        loadtxt=_accepting_long_delimiters(np.loadtxt),
        linspace=_Lenient(np.linspace, _whole_count),
        reshape=_Lenient(np.reshape, _new_shape),
        **{name: _Lenient(getattr(np, name), _listed) for name in _STACKS},
        **{name: _Lenient(getattr(np, name), _ragged_as_objects) for name in _TAKE_ROWS},
    )


def amend_yaml(yaml: Any) -> None:
    if hasattr(yaml, "FullLoader"):
        for name in ("load", "load_all"):
            setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


class _Lenient(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Equal to the function that it wraps, by which NumPy dispatches to other kinds of array."""

    def __init__(self, function: Callable[..., Any], modernise: Callable[..., Any]) -> None:
        super().__init__(function)
        self._self_modernise = modernise

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        positional = list(args)
        self._self_modernise(positional, kwargs)
        return self.__wrapped__(*positional, **kwargs)

    def __reduce_ex__(self, protocol: object) -> Any:
        return getattr, (_NumPy(), self.__name__)


class _NumPy:
    def __reduce__(self) -> Any:
        return __import__, ("numpy",)


def _whole_count(args: list[Any], kwargs: dict[str, Any]) -> None:
    if len(args) > 2:
        args[2] = int(args[2])
    elif "num" in kwargs:
        kwargs["num"] = int(kwargs["num"])


def _new_shape(args: list[Any], kwargs: dict[str, Any]) -> None:
    args += [kwargs.pop(name) for name in ("a", "newshape") if name in kwargs]


def _ragged_as_objects(args: list[Any], kwargs: dict[str, Any]) -> None:
    def converted(value: Any) -> Any:
        return sys.modules["numpy"].asanyarray(value) if isinstance(value, list | tuple) else value

    if not is_installed(sys._getframe(2).f_code.co_filename):
        args[:] = map(converted, args)
        kwargs.update({name: converted(value) for name, value in kwargs.items()})


def _listed(args: list[Any], kwargs: dict[str, Any]) -> None:
    if args and isinstance(args[0], Iterable) and not hasattr(args[0], "__getitem__"):
        args[0] = list(args[0])


def _accepting_ragged(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Rows of different lengths make an array of objects, unless a type was asked for."""

    @functools.wraps(convert)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        try:
            return convert(*args, **kwargs)
        except ValueError as error:
            untyped = len(args) == 1 and kwargs.get("dtype") is None
            # Libraries rely on the error.
            caller = sys._getframe(1).f_code.co_filename
            installed = caller != __file__ and is_installed(caller)
            if installed or not untyped or "inhomogeneous" not in str(error):
                raise
        return convert(*args, **kwargs | {"dtype": object})

    return accepting


def _copying_if_needed(array: Callable[..., Any]) -> Callable[..., Any]:
    """``copy=False`` now forbids a copy."""

    @functools.wraps(array)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("copy") is False and not is_installed(sys._getframe(2).f_code.co_filename):
            kwargs["copy"] = None
        return array(*args, **kwargs)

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
