"""Tensor descriptions, which tell an operator or a model of open shape what a buffer holds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.status import (
    each_of,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
    returns_value,
    text,
)
from npu_bridge.models.om.recipe import LIMIT, OPEN

UNDEFINED = -1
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
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NDHWC": 27, "NCDHW": 30}
_TYPE_NAMES = {number: name for name, number in DATA_TYPES.items()}


class TensorSpec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    dims: tuple[int, ...]
    format: int = FORMATS["ND"]

    @property
    def size(self) -> int:
        """The size in bytes. As on a card, it is 0 if a dimension is open."""
        return 0 if OPEN in self.dims else math.prod(self.dims) * self.dtype.itemsize


class TensorDesc(Resource):
    kind = "tensor description"

    def __init__(self, tensor: TensorSpec | None) -> None:
        #: None stands for an optional input that is left out.
        self.tensor = tensor
        self.constant: bytes | None = None


def dtype_of(name: str, data_type: object) -> np.dtype[Any]:
    if (found := _TYPE_NAMES.get(integer(name, data_type, UNDEFINED))) is None:
        raise invalid(name, f"one of {DATA_TYPES}", data_type)
    if found == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(found)


@returns_value(0)
def data_type_size(data_type: int) -> int:
    return dtype_of("data_type", data_type).itemsize


@returns_value(0)
def create_tensor_desc(data_type: int, dims: list[int], tensor_format: int) -> int:
    sizes = each_of("dims", dims, lambda name, size: integer(name, size, OPEN, 2**40))
    if len(sizes) > LIMIT:
        raise invalid("The length of dims", f"at most {LIMIT}", len(sizes))
    layout, tensor = integer("tensor_format", tensor_format, UNDEFINED, 64), None
    if integer("data_type", data_type, UNDEFINED) != UNDEFINED:
        tensor = TensorSpec("", dtype_of("data_type", data_type), tuple(sizes), layout)
    return state.register(TensorDesc(tensor))


@releases
def destroy_tensor_desc(desc: int) -> None:
    state.destroy(TensorDesc, desc)


@returns_status
def set_tensor_desc_name(desc: int, name: str) -> None:
    state.find(TensorDesc, desc).tensor = described(desc)._replace(name=text("name", name))


@returns_status
def set_tensor_const(desc: int, data_buffer: int, length: int) -> None:
    """Copy the tensor's value from host memory now, to be used in place of any buffer."""
    if integer("length", length) != (size := described(desc).size):
        raise invalid("length", f"the tensor's size, {size}", length)
    state.find(TensorDesc, desc).constant = state.current.memory.host_region(
        data_buffer, size
    ).to_bytes()


@returns_value("")
def get_tensor_desc_name(desc: int) -> str:
    return described(desc).name


@returns_value(0)
def get_tensor_desc_size(desc: int) -> int:
    return described(desc).size


@returns_value(0)
def get_tensor_desc_element_count(desc: int) -> int:
    return described(desc).size // described(desc).dtype.itemsize


@returns_value(UNDEFINED)
def get_tensor_desc_type(desc: int) -> int:
    return DATA_TYPES[described(desc).dtype.name]


@returns_value(UNDEFINED)
def get_tensor_desc_format(desc: int) -> int:
    return described(desc).format


@returns_value(0)
def get_tensor_desc_num_dims(desc: int) -> int:
    return len(described(desc).dims)


@returns_value(OPEN)
def get_tensor_desc_dim(desc: int, index: int) -> int:
    return _dim(desc, index)


@returns_pair(int)
def get_tensor_desc_dim_v2(desc: int, index: int) -> int:
    return _dim(desc, index)


def described(handle: object) -> TensorSpec:
    if (tensor := state.find(TensorDesc, handle).tensor) is None:
        raise invalid("The tensor description's type", "defined", UNDEFINED)
    return tensor


def _dim(desc: int, index: int) -> int:
    dims = described(desc).dims
    return dims[integer("index", index, 0, len(dims) - 1)]
