"""Reads a chip's own op table, from the vendor's toolkit that a user has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.base import environment
from npu_bridge.base.messages import must_be, show
from npu_bridge.runtime import Chip

VARIABLE = "NPU_BRIDGE_OP_TABLE"
_MOST_BYTES = 64 * 1024**2
_TABLES = "opp/built-in/op_impl/ai_core/tbe/config"
_NAME = re.compile(r"aic-(.+)-ops-info\.json", re.IGNORECASE)
_TYPE_NAMES = {"float": "float32", "double": "float64", "bf16": "bfloat16"}
#: Inputs that hold no data, and yet may come first.
_NO_DATA = ("condition", "input_size", "indices", "orig_input_shape", "shape", "split_dim")


class ToolkitOp(NamedTuple):
    #: True for the white list, False for the black one.
    reduces_precision: bool | None
    types: tuple[str, ...] | None
    gives_float32: bool


def find(chip: Chip) -> Path | None:
    """Return the table of `chip` that the user points to. A file of another chip's is none."""
    if not (text := environment.variable(VARIABLE)):
        return None
    path, name = Path(text), f"{chip.table_name}/aic-{chip.table_name}-ops-info.json"
    if path.is_file():
        named = _NAME.fullmatch(path.name)
        return None if named and named[1].lower() != chip.table_name else path
    places = (path / _TABLES / name, path / "latest" / _TABLES / name, path / name)
    if found := next(filter(Path.is_file, places), None):
        return found
    raise ValueError(must_be(VARIABLE, f"an op table, or a toolkit with {_TABLES}/{name}", text))


def read(path: Path) -> dict[str, ToolkitOp]:
    """Return the ops of a table, by their names on the card."""
    # It loads NumPy, whose threads would keep check's guard from entering a user namespace.
    from npu_bridge.options.files import read_json

    content, what = read_json(path, VARIABLE, _MOST_BYTES), f"{VARIABLE} {show(str(path))}"
    if not isinstance(content, dict) or not any(_tensor(op, "input0") for op in content.values()):
        raise ValueError(must_be(what, "a JSON object of ops, which have an input0", content))
    return {name: _op(name, entry) for name, entry in content.items() if isinstance(entry, dict)}


def _op(name: str, entry: Mapping[str, Any]) -> ToolkitOp:
    flag = str(_tensor(entry, "precision_reduce").get("flag")).strip().lower()
    first = _tensor(entry, "input0")
    data = _tensor(entry, "input1") if first.get("name") in _NO_DATA else first
    types = _types(_tensor(entry, "output0") if name.startswith("OneHot") else data)
    widens = _types(_tensor(entry, "output0")) == ("float32",) and "float16" in (types or ())
    return ToolkitOp({"true": True, "false": False}.get(flag), types, widens)


def _tensor(entry: object, key: str) -> Mapping[str, Any]:
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if isinstance(value, dict) else {}


def _types(tensor: Mapping[str, Any]) -> tuple[str, ...] | None:
    words = str(tensor.get("dtype", "")).lower().replace(",", " ").split()
    return tuple(sorted({_TYPE_NAMES.get(word, word) for word in words})) or None
