"""The one description of a converted model. ``atc``'s flags make it, and an ``.om`` holds it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any

from npu_bridge import runtime
from npu_bridge.base.messages import must_be, suggestion
from npu_bridge.options import Options

FORMAT_VERSION = 1
#: The published limit on a model's rank, and on its gears. The converter allows fewer gears.
LIMIT, _CONVERTERS_LIMIT = 128, 100
OPEN = -1
#: The keys that give open sizes. A model has at most one.
BATCH, IMAGE, DIMS, RANGE = DYNAMIC_KEYS = (
    "dynamic_batch_size",
    "dynamic_image_size",
    "dynamic_dims",
    "input_shape_range",
)
#: The keys that name a text file.
FILE_KEYS = ("insert_op_conf", "modify_mixlist", "customize_dtypes")
FORMATS = ("NCHW", "NHWC", "ND", "NCDHW", "NDHWC")
OUTPUT_TYPES = {"FP32": "float32", "FP16": "float16", "UINT8": "uint8", "INT8": "int8"}

#: The sizes that one choice gives: (batch,), (height, width), one for each -1, or none.
Gear = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a model is converted. Each field is a key of its JSON form."""

    model: str = ""
    signature: str | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    input_shape: dict[str, list[int]] = field(default_factory=dict)
    dynamic_batch_size: list[int] = field(default_factory=list)
    dynamic_image_size: list[list[int]] = field(default_factory=list)
    dynamic_dims: list[list[int]] = field(default_factory=list)
    #: The least and the most of each dimension. A most of -1 is no bound.
    input_shape_range: dict[str, list[list[int]]] = field(default_factory=dict)
    input_format: str = "NHWC"
    input_fp16_nodes: list[str] = field(default_factory=list)
    output_type: dict[str, str] = field(default_factory=dict)
    precision_mode: str | None = None
    insert_op_conf: str | None = None
    modify_mixlist: str | None = None
    customize_dtypes: str | None = None
    soc_version: str | None = None
    allow_hf32: bool | None = None

    @property
    def chip(self) -> runtime.Chip | None:
        with contextlib.suppress(ValueError):  # A recipe that is written by hand may name anything.
            return runtime.chip_named(self.soc_version)
        return None

    @property
    def dynamic_key(self) -> str | None:
        return next((key for key in DYNAMIC_KEYS if getattr(self, key)), None)

    @property
    def gears(self) -> list[Gear]:
        batches: list[Gear] = [(size,) for size in self.dynamic_batch_size]
        return batches or list(map(tuple, self.dynamic_image_size or self.dynamic_dims)) or [()]

    def to_json(self) -> dict[str, Any]:
        given = {k: v for k, v in dataclasses.asdict(self).items() if v or v is False}
        return {"format_version": FORMAT_VERSION, **given}

    @classmethod
    def from_json(cls, content: object) -> Recipe:
        if not isinstance(content, dict):
            raise ValueError(must_be("It", "a JSON object", content))
        given = {key: value for key, value in content.items() if value is not None}
        if (version := given.pop("format_version", None)) != FORMAT_VERSION:
            raise ValueError(must_be("format_version", str(FORMAT_VERSION), version))
        for key, value in ({"model": None} | given).items():
            if key not in _RULES:
                message = must_be("Each key", f"one of {list(_RULES)}", key)
                raise ValueError(f"{message}.{suggestion(key, _RULES)}")
            rule, holds = _RULES[key]
            if not holds(value):
                raise ValueError(must_be(key, rule, value))
        for keys in (DYNAMIC_KEYS, ("insert_op_conf", DIMS)):
            if len(both := [key for key in keys if given.get(key)]) > 1:
                raise ValueError(f"{both[0]} and {both[1]} cannot be used together.")
        Options(precision_mode=given.get("precision_mode"))
        return cls(**given)

    def converters_objections(self) -> Iterator[str]:
        """Yield each setting that works here, but that a card's converter refuses."""
        key, count = self.dynamic_key, len(self.gears)
        if key in (BATCH, IMAGE, DIMS) and not 2 <= count <= _CONVERTERS_LIMIT:
            yield must_be(f"The number of gears in {key}", f"from 2 to {_CONVERTERS_LIMIT}", count)
        for name, dims in self.input_shape.items():
            if dims[:1] == [OPEN] and key in (IMAGE, None):
                rule = "fixed, unless there is a dynamic_batch_size"
                yield must_be(f"The batch size in the input_shape of {name!r}", rule, OPEN)
        if self.modify_mixlist and "mix" not in (self.precision_mode or ""):
            rule = "allow_mix_precision when there is a modify_mixlist"
            yield must_be("precision_mode", rule, self.precision_mode)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value < 2**31


def _is_dimension(value: object) -> bool:
    return _is_size(value) or (type(value) is int and value == OPEN)


def _is_list(value: object, of: Callable[[Any], bool], least: int = 1, most: float = LIMIT) -> bool:
    return isinstance(value, list) and least <= len(value) <= most and all(map(of, value))


def _is_gears(value: Any, of: Callable[[Any], bool]) -> bool:
    return _is_list(value, of) and all(value.count(gear) == 1 for gear in value)


def _is_bounds(value: Any) -> bool:
    is_pair = _is_list(value, lambda size: size == 0 or _is_dimension(size), 2, 2)
    return is_pair and value[0] >= 0 and (value[1] == OPEN or value[0] <= value[1])


def _by_name(of: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(of, value.values()))


_NAMES = ("a list of names", lambda value: _is_list(value, _is_text, most=float("inf")))
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "model": ("the path of a SavedModel or a frozen graph", _is_text),
    **dict.fromkeys(("signature", "precision_mode", "soc_version"), ("a name", _is_text)),
    **dict.fromkeys(("inputs", "outputs", "input_fp16_nodes"), _NAMES),
    "allow_hf32": ("true or false", lambda value: isinstance(value, bool)),
    **dict.fromkeys(FILE_KEYS, ("a path", _is_text)),
    "input_shape": (
        'sizes above 0, or -1, such as {"images": [-1, 224, 224, 3]}',
        _by_name(lambda dims: _is_list(dims, _is_dimension, 0)),
    ),
    BATCH: (
        f"a list of at most {LIMIT} distinct sizes, such as [1, 2, 4]",
        lambda value: _is_gears(value, _is_size),
    ),
    IMAGE: (
        f"a list of at most {LIMIT} distinct pairs, such as [[112, 112], [224, 224]]",
        lambda value: _is_gears(value, lambda pair: _is_list(pair, _is_size, 2, 2)),
    ),
    DIMS: (
        f"a list of at most {LIMIT} distinct lists of sizes, such as [[1, 20], [2, 40]]",
        lambda value: _is_gears(value, lambda sizes: _is_list(sizes, _is_size)),
    ),
    RANGE: (
        "a least and a most size for each dimension",
        _by_name(lambda bounds: _is_list(bounds, _is_bounds, 0)),
    ),
    "input_format": (f"one of {', '.join(FORMATS)}", lambda value: value in FORMATS),
    "output_type": (
        f"one of {', '.join(OUTPUT_TYPES)} for each output",
        _by_name(lambda name: _is_text(name) and name in OUTPUT_TYPES),
    ),
}
