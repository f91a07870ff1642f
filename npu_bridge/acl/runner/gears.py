"""Reads shapes as the tools' flags write them, and finds a model's tensors for them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from npu_bridge.acl.models.description import AclModelDescription, GearTensors
from npu_bridge.base.messages import must_be, show
from npu_bridge.models.om import shapes
from npu_bridge.models.om.recipe import RANGE, Gear

#: By the input's name, or one for each input.
InputShapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]
MAX_SWEPT_SHAPES = 10_000
_NUMBER = "[0-9]{1,12}"


def parse_numbers(word: str, text: str) -> tuple[int, ...]:
    """Read ``224,224``. `word` names the flag or the argument."""
    if not all(re.fullmatch(_NUMBER, item) for item in _items(text)):
        raise ValueError(must_be(word, "whole numbers with commas between them", text))
    return tuple(map(int, _items(text)))


def parse_shapes(word: str, text: str) -> dict[str, tuple[int, ...]]:
    """Read ``x:1,20;mask:1,20``."""
    return {name: parse_numbers(word, dims) for name, dims in _by_name(text)}


def parse_sweep(word: str, text: str) -> list[dict[str, tuple[int, ...]]]:
    """List all the shapes of ``x:1-4,16~64~16``: a size is one of several, or of a range."""
    choices = {name: [_sizes(word, item) for item in _items(dims)] for name, dims in _by_name(text)}
    total = math.prod(len(sizes) for dims in choices.values() for sizes in dims)
    if not 0 < total <= MAX_SWEPT_SHAPES:
        raise ValueError(must_be(word, f"from 1 to {MAX_SWEPT_SHAPES} shapes", text))
    each = (itertools.product(*dims) for dims in choices.values())
    return [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*each)]


def at_gear(description: AclModelDescription, word: str, gear: Gear) -> GearTensors:
    if gear not in description.by_gear:
        rule = f"one of the gears, {show([list(each) for each in description.by_gear])}"
        raise ValueError(must_be(word, rule, list(gear)))
    return description.by_gear[gear]


def at_shapes(description: AclModelDescription, word: str, given: InputShapes) -> GearTensors:
    """Find the gear with inputs of these shapes, or check them against the model's ranges."""
    if isinstance(given, Mapping):
        given = _in_order(description, word, given)
    wanted = [tuple(dims) for dims in given]
    if description.recipe.dynamic_key == RANGE:
        return _within_ranges(description, wanted)
    for tensors in description.by_gear.values():
        # An input of fixed shape is checked only for its bytes, and so says nothing of the gear.
        rows = zip(wanted, description.declared, tensors.inputs, tensors.buffers, strict=True)
        if all(
            dims in (x.dims, buffer.dims) or x == declared for dims, declared, x, buffer in rows
        ):
            return tensors
    known = [[list(x.dims) for x in tensors.buffers] for tensors in description.by_gear.values()]
    rule = f"those of a gear, {show(known)}"
    raise ValueError(must_be(f"The shapes for {word}", rule, [list(dims) for dims in wanted]))


def _in_order(
    description: AclModelDescription, word: str, given: Mapping[str, Sequence[int]]
) -> list[Sequence[int]]:
    found: dict[str, Sequence[int]] = {tensor.name: tensor.dims for tensor in description.declared}
    for spelt, dims in given.items():
        if (name := spelt if spelt in found else spelt.removesuffix(":0")) not in found:
            raise ValueError(must_be(f"The names in {word}", f"among {list(found)}", list(given)))
        found[name] = dims
    return list(found.values())


def _within_ranges(description: AclModelDescription, given: list[tuple[int, ...]]) -> GearTensors:
    inputs = []
    for position, (tensor, given_dims) in enumerate(zip(description.declared, given, strict=True)):
        dims, bounds = given_dims, description.recipe.input_shape_range.get(tensor.name)
        is_image = position in description.aipp and description.recipe.input_format == "NCHW"
        if is_image and bounds and not shapes.is_within(dims, bounds):  # Its feed is NHWC.
            dims = (*dims[:1], *dims[3:], *dims[1:3])
        if bounds and not shapes.is_within(dims, bounds):
            raise ValueError(
                f"The input {show(tensor.name)} has the shape {list(given_dims)}, outside its "
                f"range, {bounds}."
            )
        inputs.append(tensor._replace(dims=dims) if bounds else tensor)
    return GearTensors(tuple(inputs), description.buffers(inputs), description.largest_outputs)


def _by_name(text: str) -> Iterator[tuple[str, str]]:
    for name, _, dims in (part.rpartition(":") for part in text.split(";") if part.strip()):
        yield name.strip(), dims


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _sizes(word: str, item: str) -> Sequence[int]:
    if re.fullmatch(f"{_NUMBER}(-{_NUMBER})*", item):
        return list(map(int, item.split("-")))
    if found := re.fullmatch(f"({_NUMBER})~({_NUMBER})(?:~([1-9][0-9]{{0,11}}))?", item):
        return range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    raise ValueError(must_be(f"Each size in {word}", "such as 8, 1-4-8, 1~8 or 16~64~16", item))
