"""Compares input shapes with those that the options declare.

A script declares either ranges of sizes, or *gears*: the vendor's word for a fixed list of shapes.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.graph.tags import RUN_OPTIONS_TAG
from npu_bridge.options import Options

Shape = tuple[int, ...]
#: The name and the shape of each input of one kind, in the graph's order.
Inputs = Sequence[tuple[str, Sequence[int]]]

_ANY = -1
_KINDS = {"data": "placeholder", "getnext": "iterator output"}


class Bounds(NamedTuple):
    """The sizes that one dimension may have. A `high` of -1 is no bound."""

    low: int
    high: int

    def allows(self, size: int) -> bool:
        return self.low <= size and (self.high == _ANY or size <= self.high)

    def __str__(self) -> str:
        if self == (0, _ANY):
            return str(_ANY)
        return str(self.low) if self.low == self.high else f"{self.low}~{self.high}"


def parse_ranges(text: str) -> dict[str, list[tuple[Bounds, ...]]]:
    """Parse ``dynamic_inputs_shape_range`` into the bounds of each input, by kind of input."""
    ranges: dict[str, list[tuple[Bounds, ...]]] = {}
    for part in text.replace(" ", "").split(";"):
        kind, _, shapes = part.partition(":")
        ranges.setdefault(kind, []).extend(
            tuple(_bounds(size) for size in shape.split(",") if size)
            for shape in re.findall(r"\[(.*?)\]", shapes)
        )
    return ranges


def parse_gears(input_shape: str, dynamic_dims: str) -> list[list[Shape]]:
    """Return the shape of each input for each gear. The options must already be validated."""
    patterns = [_integers(entry.rpartition(":")[2]) for entry in input_shape.split(";")]

    def filled(sizes: Iterator[int]) -> list[Shape]:
        return [tuple(next(sizes) if n == _ANY else n for n in pattern) for pattern in patterns]

    return [filled(iter(_integers(gear))) for gear in dynamic_dims.split(";")]


def options_of_run(options: Options, fetched: Iterable[tf.NodeDef]) -> Options:
    """Return `options`, with what ``set_graph_exec_config`` has set on a `fetched` node."""
    for node in fetched:
        if RUN_OPTIONS_TAG in node.attr:
            return dataclasses.replace(options, **json.loads(node.attr[RUN_OPTIONS_TAG].s))
    return options


def outside_declared(
    options: Options, placeholders: Inputs = (), iterator_outputs: Inputs = ()
) -> list[str]:
    """Describe each way in which the inputs of one step break the declared ranges or gears."""
    inputs = {"data": placeholders, "getnext": iterator_outputs}
    found: list[str] = []
    if options.dynamic_input and options.dynamic_inputs_shape_range:
        for kind, ranges in parse_ranges(options.dynamic_inputs_shape_range).items():
            found += _outside_ranges(kind, ranges, inputs[kind])
    if options.input_shape and options.dynamic_dims:
        kind = "data" if options.dynamic_node_type else "getnext"
        found += _outside_gears(kind, options.input_shape, options.dynamic_dims, inputs[kind])
    return found


def _outside_ranges(kind: str, ranges: list[tuple[Bounds, ...]], inputs: Inputs) -> Iterator[str]:
    if not inputs:  # Such as in an initializer's run.
        return
    if len(inputs) != len(ranges):
        yield _miscount("dynamic_inputs_shape_range", len(ranges), kind, inputs)
        return
    for (name, shape), bounds in zip(inputs, ranges, strict=True):
        if len(shape) != len(bounds) or not all(map(Bounds.allows, bounds, shape)):
            yield (
                f"The {_KINDS[kind]} {name} has the shape {_text(shape)}, outside the range "
                f"{_text(bounds)} that dynamic_inputs_shape_range gives it."
            )


def _outside_gears(kind: str, input_shape: str, dynamic_dims: str, inputs: Inputs) -> Iterator[str]:
    if not inputs:
        return
    names = [entry.rpartition(":")[0].removesuffix(":0") for entry in input_shape.split(";")]
    by_name = {name.removesuffix(":0"): (name, shape) for name, shape in inputs}
    # Iterator outputs have no names that a script could know, so they go by position.
    if all(name in by_name for name in names):
        inputs = [by_name[name] for name in names]
    if len(inputs) != len(names):
        yield _miscount("input_shape", len(names), kind, inputs)
    elif [tuple(shape) for _, shape in inputs] not in parse_gears(input_shape, dynamic_dims):
        yield (
            f"No gear matches {_listed(inputs)}: input_shape is {show(input_shape)} and "
            f"dynamic_dims is {show(dynamic_dims)}."
        )


def _miscount(option: str, declared: int, kind: str, inputs: Inputs) -> str:
    return (
        f"{option} must give one shape for each {_KINDS[kind]}. It gives {declared}, and the step "
        f"has {len(inputs)}: {_listed(inputs)}."
    )


def _bounds(text: str) -> Bounds:
    low, _, high = text.partition("~")
    return Bounds(max(int(low), 0), int(high or low))


def _integers(text: str) -> Shape:
    return tuple(int(size) for size in text.split(",") if size)


def _listed(inputs: Inputs) -> str:
    return ", ".join(f"{name} {_text(shape)}" for name, shape in inputs)


def _text(shape: Iterable[object]) -> str:
    return f"[{','.join(map(str, shape))}]"
