"""Fixes every size of a model's inputs for each of its gears, as the converter does for a card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.models.om.recipe import BATCH, DIMS, IMAGE, LIMIT, OPEN, RANGE, Gear, Recipe

Dims = tuple[int, ...]
#: By the name of an input. None for a size, or a rank, that the graph leaves open.
GraphShapes = Mapping[str, Sequence[int | None] | None]


def declare(shapes: GraphShapes, recipe: Recipe) -> dict[str, Dims]:
    """Return the inputs' shapes, with `OPEN` for just the sizes that a gear or a range gives."""
    for key in ("input_shape", RANGE, "input_fp16_nodes"):
        for name in getattr(recipe, key):
            if name not in shapes:
                message = must_be(f"Each name in {key}", f"one of the inputs, {list(shapes)}", name)
                raise ValueError(f"{message}.{suggestion(name, shapes)}")
    declared = {name: _declare(name, shape, recipe) for name, shape in shapes.items()}
    count = sum(dims.count(OPEN) for dims in declared.values())
    if recipe.gears != [()] and not count:
        raise ValueError("The model has gears, but none of its inputs has an open size for them.")
    for gear in recipe.dynamic_dims:
        if len(gear) != count:
            rule = f"{count} sizes, one for each -1 of input_shape"
            raise ValueError(must_be(f"Each gear of {DIMS}", rule, gear))
    return declared


def at_gear(declared: Mapping[str, Dims], recipe: Recipe, gear: Gear) -> list[Dims]:
    """Return the inputs' shapes at `gear`. A range gives its upper end, which may be `OPEN`."""
    shared, found = iter(gear), []
    for name, dims in declared.items():
        if name in recipe.input_shape_range:
            found.append(tuple(most for _, most in recipe.input_shape_range[name]))
        else:
            sizes = shared if recipe.dynamic_dims else iter(gear)
            found.append(tuple(next(sizes) if size == OPEN else size for size in dims))
    return found


def is_within(dims: Sequence[int], bounds: Sequence[Sequence[int]]) -> bool:
    pairs = zip(dims, bounds, strict=False)
    fits = (least <= size and (most == OPEN or size <= most) for size, (least, most) in pairs)
    return len(dims) == len(bounds) and all(fits)


def _declare(name: str, shape: Sequence[int | None] | None, recipe: Recipe) -> Dims:
    if bounds := recipe.input_shape_range.get(name):
        return _given(name, shape, [least if least == most else OPEN for least, most in bounds])
    dims, key = _given(name, shape, recipe.input_shape.get(name)), recipe.dynamic_key
    if dims[:1] == (OPEN,) and key not in (BATCH, DIMS):
        dims = (1, *dims[1:])
    is_settled = {BATCH: OPEN not in dims[1:], IMAGE: dims.count(OPEN) in (0, 2), DIMS: True}
    if not is_settled.get(key or "", OPEN not in dims):
        raise ValueError(
            f"The input {show(name)} has the shape {list(dims)}, with sizes that nothing settles. "
            f"Give them in atc's input_shape. Only the first may be left to {BATCH}, and only two "
            f"to {IMAGE}."
        )
    return dims


def _given(name: str, shape: Sequence[int | None] | None, given: list[int] | None) -> Dims:
    if shape is None:
        if given is None:
            raise ValueError(f"The input {show(name)} has no shape. Give it in atc's input_shape.")
        return tuple(given)
    own = tuple(OPEN if size is None else size for size in shape)
    if len(own) > LIMIT:
        raise ValueError(f"The input {show(name)} has more than {LIMIT} dimensions.")
    if given is None:
        return own
    if len(given) != len(own) or any(o not in (OPEN, g) for o, g in zip(own, given, strict=True)):
        raise ValueError(must_be(f"The input_shape of {show(name)}", f"like {list(own)}", given))
    return tuple(given)
