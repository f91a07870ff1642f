"""Reads hyperparameters from text such as ``rate=0.1,sizes=[64,32],sizes2[0]=8``."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from npu_bridge.base.messages import show

_TARGET = re.compile(r"([a-zA-Z][\w.]*)(?:\[\s*(\d+)\s*\])?\s*=\s*")
_VALUE = re.compile(r"(?:\[([^\]]*)\]|([^,\[]*))(?:,\s*|$)")
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """Map each name to its value, its list, or a dict from the indices that were assigned."""
    parsed: dict[Any, Any] = {}
    for name, index, text in _assignments(values):
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter {show(name)}, known are {sorted(type_map)}.")
        holder, key = (parsed, name) if index is None else (parsed.setdefault(name, {}), index)
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(
                f"Hyperparameter {show(name)} is assigned more than once in {show(values)}."
            )
        if isinstance(text, str):
            holder[key] = _read(name, type_map[name], text)
        elif index is None:
            holder[key] = [_read(name, type_map[name], item) for item in text]
        else:
            raise ValueError(f"{name}[{index}] takes one value, got the list {text}.")
    return parsed


def _assignments(text: str) -> Iterator[tuple[str, int | None, str | list[str]]]:
    while text:
        target = _TARGET.match(text)
        value = _VALUE.match(text, target.end()) if target else None
        if not (target and value):
            raise ValueError(f"Hyperparameters must be name=value or name=[a,b], got {show(text)}.")
        name, index = target.groups()
        items, single = value.groups()
        yield (
            name,
            None if index is None else int(index),
            single if items is None else re.findall("[^ ,]+", items),
        )
        text = text[value.end() :]


def _read(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else int(text) != 0
        return kind(text)
    except ValueError:
        raise ValueError(
            f"Hyperparameter {show(name)} must be of type {kind.__name__}, got {show(text)}."
        ) from None
