"""Reads the JSON files that the package itself writes, into typed records."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

from npu_bridge.base.messages import must_be

T = TypeVar("T")
#: A number that may be negative, or very large. A ``float`` is a time or a size.
Signed = typing.NewType("Signed", float)

_MAX_FILE_SIZE = 256 * 1024**2
_MAX_NUMBER = 1e18
_KINDS: dict[Any, str] = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
_field_types = functools.cache(typing.get_type_hints)


def read(path: Path, format_version: int) -> dict[str, Any]:
    """Read a JSON object of `format_version`. Every failure is a `ValueError` naming the file."""
    name = repr(str(path))
    try:
        if path.stat().st_size > _MAX_FILE_SIZE:
            raise ValueError(f"it is larger than {_MAX_FILE_SIZE // 1024**2} MiB")
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{name} cannot be read: {cause}.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != format_version:
        raise ValueError(must_be(f"{name}: format_version", str(format_version), version))
    return typing.cast(dict[str, Any], content)


def checked(kind: type[T], value: Any, where: str) -> T:
    """Turn a JSON value into `kind`. Only a field that may be None may be missing."""
    return typing.cast(T, _checked(kind, value, where))


def _checked(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _checked(arguments[0], value, where)
    needed = dict if dataclasses.is_dataclass(kind) else origin
    if needed not in _KINDS:
        return _number(kind, value, where)
    if not isinstance(value, needed):
        raise ValueError(must_be(where, _KINDS[needed], value))
    if origin is list:
        return [_checked(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(value)]
    if origin is dict:
        return {key: _checked(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if needed is dict:
        fields = _field_types(kind).items()
        return kind(*(_checked(t, value.get(key), f"{where}.{key}") for key, t in fields))
    return value


def _number(kind: Any, value: Any, where: str) -> float:
    is_number = type(value) in (int, float)
    if kind is Signed:
        if not (isinstance(value, int | float) and abs(value) < float("inf")):
            raise ValueError(must_be(where, "a finite number", value))
    elif not (is_number and 0 <= value < _MAX_NUMBER) or (kind is int and value % 1):
        raise ValueError(
            must_be(where, "an integer >= 0" if kind is int else "a number >= 0", value)
        )
    return int(value) if kind is int else typing.cast(float, value)
