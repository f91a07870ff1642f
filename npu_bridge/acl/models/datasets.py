"""Data buffers and datasets, which tell a model where its inputs and outputs lie."""

from __future__ import annotations

from typing import NamedTuple

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.tensors import TensorDesc, TensorSpec, described
from npu_bridge.acl.status import (
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
    returns_value,
)
from npu_bridge.models.om.aipp import Aipp


class DataBuffer(Resource):
    """An address and a size. It owns no memory, and is checked when a model uses it."""

    kind = "data buffer"

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size


class GearChoice(NamedTuple):
    model_id: int
    gear: tuple[int, ...]


class Dataset(Resource):
    kind = "dataset"

    def __init__(self) -> None:
        self.buffers: list[int] = []
        #: The gear that was chosen last.
        self.choice: GearChoice | None = None
        #: By the position of a buffer: its shape in a model with ranges, and its dynamic AIPP.
        self.tensors: dict[int, TensorSpec] = {}
        self.aipp: dict[int, list[Aipp]] = {}
        #: What `get_dataset_tensor_desc` has lent. They go with the dataset.
        self.lent: dict[int, TensorDesc] = {}


@returns_value(0)
def create_data_buffer(ptr: int, size: int) -> int:
    buffer = DataBuffer(integer("ptr", ptr), integer("size", size))
    return state.unfinalized().handles.add(buffer)


@releases
def destroy_data_buffer(data_buffer: int) -> None:
    """The memory that it points to is not freed."""
    state.current.handles.remove(find_buffer(data_buffer))


@returns_status
def update_data_buffer(data_buffer: int, ptr: int, size: int) -> None:
    found = find_buffer(data_buffer)
    found.address, found.size = integer("ptr", ptr), integer("size", size)


@returns_value(0)
def get_data_buffer_addr(data_buffer: int) -> int:
    return find_buffer(data_buffer).address


@returns_value(0)
def get_data_buffer_size(data_buffer: int) -> int:
    return find_buffer(data_buffer).size


get_data_buffer_size_v2 = get_data_buffer_size


@returns_value(0)
def create_dataset() -> int:
    return state.unfinalized().handles.add(Dataset())


@releases
def destroy_dataset(dataset: int) -> None:
    """Its data buffers are not destroyed."""
    found = find_dataset(dataset)
    state.current.handles.remove(found)
    for desc in found.lent.values():
        state.current.handles.discard(desc)


@returns_pair(int)
def add_dataset_buffer(dataset: int, data_buffer: int) -> int:
    """Return ``dataset, ret``."""
    found = find_dataset(dataset)
    found.buffers.append(find_buffer(data_buffer).handle)
    return found.handle


@returns_value(0)
def get_dataset_num_buffers(dataset: int) -> int:
    return len(find_dataset(dataset).buffers)


@returns_value(0)
def get_dataset_buffer(dataset: int, index: int) -> int:
    buffers = find_dataset(dataset).buffers
    return buffers[index_below(len(buffers), index)]


@returns_pair(int)
def set_dataset_tensor_desc(dataset: int, desc: int, index: int) -> int:
    """Give an input of a model with ranges its shape. Returns ``dataset, ret``."""
    found = find_dataset(dataset)
    found.tensors[index_below(len(found.buffers), index)] = described(desc)
    return found.handle


@returns_value(0)
def get_dataset_tensor_desc(dataset: int, index: int) -> int:
    """For outputs, as of the latest run. The dataset owns the description."""
    found = find_dataset(dataset)
    if (tensor := found.tensors.get(position := integer("index", index))) is None:
        raise invalid("index", f"that of a buffer with a shape, {list(found.tensors)}", index)
    if position not in found.lent:
        state.current.handles.add(found.lent.setdefault(position, TensorDesc(tensor)))
    found.lent[position].tensor = tensor
    return found.lent[position].handle


def find_buffer(handle: object) -> DataBuffer:
    return state.unfinalized().handles.get(DataBuffer, handle)


def find_dataset(handle: object) -> Dataset:
    return state.unfinalized().handles.get(Dataset, handle)


def index_below(count: int, index: object) -> int:
    if (number := integer("index", index)) >= count:
        raise invalid("index", f"less than {count}", number)
    return number
