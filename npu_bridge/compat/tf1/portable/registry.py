"""What TensorFlow 1.15 knows: its ops, their attributes, and the fields of its messages.

``tests/compat/tf1/portable/record_registry.py`` writes registry.tsv from the real package. A row is
a name, a tab and a list. That of an op has its attributes, each with ``!`` if it has no default and
with ``=`` and the allowed values if they are limited. Types are given by number.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

DATA_TYPE = "tensorflow.DataType"


class KnownAttr(NamedTuple):
    is_required: bool
    #: Empty if any value is allowed.
    allowed: frozenset[str]


@functools.cache
def _rows() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".tsv").read_text().splitlines()[1:]
    return {name: rest for name, _, rest in (line.partition("\t") for line in lines)}


@functools.cache
def members(name: str) -> frozenset[str]:
    """The fields of a message or the numbers of an enum, given its full name."""
    return frozenset(_rows()[name].split())


@functools.cache
def attrs_of(op: str) -> Mapping[str, KnownAttr] | None:
    """The attributes of an op, or None if 1.15 lacks the op."""
    if op not in _rows():
        return None
    entries = (entry.partition("=") for entry in _rows()[op].split())
    return {
        name.rstrip("!"): KnownAttr(
            name.endswith("!"), frozenset(values.split(",") if sign else ())
        )
        for name, sign, values in entries
    }


def gap(node: tf.NodeDef) -> str | None:
    """Say what 1.15 lacks to load `node`, which is no call of a function, or return None."""
    known = attrs_of(node.op)
    if known is None:
        return f"the op {node.op}"
    for name in sorted(name for name in node.attr if not name.startswith("_")):
        if name not in known:
            return f"the attribute {name} of {node.op}"
        for value in _refused(node.attr[name], known[name].allowed):
            return f"{node.op} with {name}={value}"
    return None


def _refused(value: Any, allowed: frozenset[str]) -> Iterator[str]:
    for dtype in [value.type] if value.HasField("type") else value.list.type:
        if str(dtype) not in (allowed or members(DATA_TYPE)):
            yield tf.as_dtype(dtype).name
    if allowed:
        texts = [value.s] if value.HasField("s") else value.list.s
        yield from (text.decode() for text in texts if text.decode() not in allowed)
