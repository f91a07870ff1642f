"""Fixes every size of a model for each of its gears, as the converter does for a card."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npu_bridge.acl.models.settings import LIMIT, Gear, Settings
from npu_bridge.acl.status import AclError, Status
from npu_bridge.base.messages import must_be, show, suggestion

if TYPE_CHECKING:
    from npu_bridge.models import Port

OPEN = -1
DATA_TYPES = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "float64": 11,
    "bool": 12,
    "complex64": 16,
    "complex128": 17,
    "bfloat16": 27,
}
_IN_A_MODEL_FILE = "in a .json model file (see docs/acl.md)"

Dims = tuple[int, ...]


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    dims: Dims

    @property
    def size(self) -> int:
        return math.prod(self.dims) * self.dtype.itemsize


class Layout(NamedTuple):
    """A model's tensors at one gear."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def check_types(ports: Sequence[Port]) -> None:
    for port in ports:
        if port.dtype.name not in DATA_TYPES:
            held = "strings" if port.dtype.hasobject else port.dtype
            raise AclError(
                Status.FEATURE_UNSUPPORTED,
                f"{show(port.name)} holds {held}, which a data buffer cannot. Export a model of "
                f"plain numbers, or name other inputs and outputs {_IN_A_MODEL_FILE}.",
            )


def declare_inputs(ports: Sequence[Port], settings: Settings) -> tuple[Tensor, ...]:
    """Return the inputs, with `OPEN` for just the sizes that a gear gives."""
    names = [port.name for port in ports]
    for name in settings.input_shape:
        if name not in names:
            message = must_be("Each key of input_shape", f"one of the inputs, {names}", name)
            raise _unusable(f"{message}.{suggestion(name, names)}")
    inputs = tuple(Tensor(port.name, port.dtype, _declare(port, settings)) for port in ports)
    if settings.gears != [()] and not any(OPEN in tensor.dims for tensor in inputs):
        raise _unusable("The model has gears, but none of its inputs has an open size for them.")
    return inputs


def at_gear(tensor: Tensor, gear: Gear) -> Tensor:
    sizes = iter(gear)
    return tensor._replace(dims=tuple(next(sizes) if d == OPEN else d for d in tensor.dims))


def _declare(port: Port, settings: Settings) -> Dims:
    dims = _given_dims(port, settings.input_shape.get(port.name))
    if dims[:1] == (OPEN,) and not settings.dynamic_batch_size:
        dims = (1, *dims[1:])
    if settings.dynamic_batch_size:
        is_settled = OPEN not in dims[1:]
    else:
        is_settled = dims.count(OPEN) in (0, len(settings.gears[0]))
    if not is_settled:
        raise _unusable(
            f"The input {show(port.name)} has the shape {list(dims)}, with sizes that nothing "
            "settles. "
            f"Give its input_shape, or a dynamic_image_size for two sizes, {_IN_A_MODEL_FILE}."
        )
    return dims


def _given_dims(port: Port, given: list[int] | None) -> Dims:
    if port.shape is None:
        if given is None:
            raise _unusable(
                f"The input {show(port.name)} needs an input_shape, {_IN_A_MODEL_FILE}."
            )
        return tuple(given)
    own = tuple(OPEN if size is None else size for size in port.shape)
    if len(own) > LIMIT:
        raise _unusable(f"The input {show(port.name)} has more than {LIMIT} dimensions.")
    if given is None:
        return own
    if len(given) != len(own) or any(o not in (OPEN, g) for o, g in zip(own, given, strict=True)):
        raise _unusable(
            must_be(f"The input_shape of {show(port.name)}", f"like {list(own)}", given)
        )
    return tuple(given)


def _unusable(message: str) -> AclError:
    return AclError(Status.PARSE_MODEL, message)
