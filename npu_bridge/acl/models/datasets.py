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
        #: What `get_dataset_tensor_desc` has returned. They are destroyed with the dataset.
        self.descs: dict[int, TensorDesc] = {}


@returns_value(0)
def create_data_buffer(ptr: int, size: int) -> int:
    buffer = DataBuffer(integer("ptr", ptr), integer("size", size))
    return state.register(buffer)


@releases
def destroy_data_buffer(data_buffer: int) -> None:
    """Destroy a data buffer, without freeing the memory that it points to."""
    state.destroy(DataBuffer, data_buffer)


@returns_status
def update_data_buffer(data_buffer: int, ptr: int, size: int) -> None:
    found = state.find(DataBuffer, data_buffer)
    found.address, found.size = integer("ptr", ptr), integer("size", size)


@returns_value(0)
def get_data_buffer_addr(data_buffer: int) -> int:
    return state.find(DataBuffer, data_buffer).address


@returns_value(0)
def get_data_buffer_size(data_buffer: int) -> int:
    return state.find(DataBuffer, data_buffer).size


get_data_buffer_size_v2 = get_data_buffer_size


@returns_value(0)
def create_dataset() -> int:
    return state.register(Dataset())


@releases
def destroy_dataset(dataset: int) -> None:
    """Destroy a dataset, but not its data buffers."""
    for desc in state.destroy(Dataset, dataset).descs.values():
        state.current.handles.discard(desc)


@returns_pair(int)
def add_dataset_buffer(dataset: int, data_buffer: int) -> int:
    """Return ``dataset, ret``."""
    found = state.find(Dataset, dataset)
    found.buffers.append(state.find(DataBuffer, data_buffer).handle)
    return found.handle


@returns_value(0)
def get_dataset_num_buffers(dataset: int) -> int:
    return len(state.find(Dataset, dataset).buffers)


@returns_value(0)
def get_dataset_buffer(dataset: int, index: int) -> int:
    buffers = state.find(Dataset, dataset).buffers
    return buffers[index_below(len(buffers), index)]


@returns_pair(int)
def set_dataset_tensor_desc(dataset: int, desc: int, index: int) -> int:
    """Give an input of a model with ranges its shape. Returns ``dataset, ret``."""
    found = state.find(Dataset, dataset)
    found.tensors[index_below(len(found.buffers), index)] = described(desc)
    return found.handle


@returns_value(0)
def get_dataset_tensor_desc(dataset: int, index: int) -> int:
    """Return a buffer's description, which the dataset owns. An output's is of the latest run."""
    found = state.find(Dataset, dataset)
    if (tensor := found.tensors.get(position := integer("index", index))) is None:
        raise invalid("index", f"that of a buffer with a shape, {list(found.tensors)}", index)
    if position not in found.descs:
        state.current.handles.add(found.descs.setdefault(position, TensorDesc(tensor)))
    found.descs[position].tensor = tensor
    return found.descs[position].handle


def index_below(count: int, index: object) -> int:
    if (number := integer("index", index)) >= count:
        raise invalid("index", f"less than {count}", number)
    return number
