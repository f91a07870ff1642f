"""The model file: a JSON object that says what the converter's flags would say for a card."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from npu_bridge.acl.files import read_json_object
from npu_bridge.acl.status import AclError, Status
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.options import Options

FORMAT_VERSION = 1
#: The published limit on a model's rank, and on its gears.
LIMIT = 128

#: The sizes that one choice gives to the open dimensions: (batch,), (height, width), or none.
Gear = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each field is a key of the file."""

    model: str = ""
    signature: str | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    input_shape: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    dynamic_batch_size: list[int] = dataclasses.field(default_factory=list)
    dynamic_image_size: list[list[int]] = dataclasses.field(default_factory=list)
    precision_mode: str | None = None

    @property
    def gears(self) -> list[Gear]:
        batches: list[Gear] = [(size,) for size in self.dynamic_batch_size]
        return batches or [tuple(pair) for pair in self.dynamic_image_size] or [()]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value < 2**31


def _is_dimension(value: object) -> bool:
    return _is_size(value) or (type(value) is int and value == -1)


def _is_list(value: object, of: Callable[[Any], bool], least: int = 1, most: float = LIMIT) -> bool:
    return isinstance(value, list) and least <= len(value) <= most and all(map(of, value))


def _is_gears(value: Any, of: Callable[[Any], bool]) -> bool:
    return _is_list(value, of) and all(value.count(gear) == 1 for gear in value)


def _is_shapes(value: object) -> bool:
    return isinstance(value, dict) and all(_is_list(s, _is_dimension, 0) for s in value.values())


_NAMES = ("a list of names", lambda value: _is_list(value, _is_text, most=float("inf")))
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "model": ("the path of a SavedModel or a frozen graph", _is_text),
    "signature": ("a name", _is_text),
    "inputs": _NAMES,
    "outputs": _NAMES,
    "input_shape": ('an object such as {"images": [-1, 224, 224, 3]}', _is_shapes),
    "dynamic_batch_size": (
        f"a list of at most {LIMIT} distinct sizes, such as [1, 2, 4]",
        lambda value: _is_gears(value, _is_size),
    ),
    "dynamic_image_size": (
        f"a list of at most {LIMIT} distinct pairs, such as [[112, 112], [224, 224]]",
        lambda value: _is_gears(value, lambda pair: _is_list(pair, _is_size, 2, 2)),
    ),
    "precision_mode": ("a mode's name", _is_text),
}


def settings_for(path: str) -> Settings:
    """Read a ``.json`` model file. Any other path is the model itself."""
    if not path.lower().endswith(".json"):
        return Settings(model=path)
    what = "The model file"
    content = read_json_object(path, what, Status.GE_EXEC_MODEL_PATH_INVALID, Status.PARSE_MODEL)
    try:
        settings = _check(content)
    except ValueError as error:
        raise AclError(Status.PARSE_MODEL, f"{what} {show(path)}: {error}") from None
    return dataclasses.replace(settings, model=os.path.join(os.path.dirname(path), settings.model))


def _check(content: dict[str, Any]) -> Settings:
    if (version := content.pop("format_version", None)) != FORMAT_VERSION:
        raise ValueError(must_be("format_version", str(FORMAT_VERSION), version))
    for key in content:
        if key not in _RULES:
            raise ValueError(
                must_be("Each key", f"one of {list(_RULES)}", key) + "." + suggestion(key, _RULES)
            )
    given = {key: value for key, value in content.items() if value is not None}
    given.setdefault("model", None)
    for key, value in given.items():
        rule, holds = _RULES[key]
        if not holds(value):
            raise ValueError(must_be(key, rule, value))
    settings = Settings(**given)
    if settings.dynamic_batch_size and settings.dynamic_image_size:
        raise ValueError("dynamic_batch_size and dynamic_image_size cannot be used together.")
    Options(precision_mode=settings.precision_mode)
    return settings
