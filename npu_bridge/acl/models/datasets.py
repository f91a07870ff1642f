"""Data buffers and datasets, which tell a model where its inputs and outputs lie."""

from __future__ import annotations

from typing import NamedTuple

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.status import integer, invalid, releases, returns_pair, returns_value


class DataBuffer(Resource):
    """An address and a size. It owns no memory, and is checked when a model uses it."""

    kind = "data buffer"

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size


class Choice(NamedTuple):
    model_id: int
    gear: tuple[int, ...]


class Dataset(Resource):
    kind = "dataset"

    def __init__(self) -> None:
        self.buffers: list[int] = []
        #: What the latest `set_dynamic_batch_size` or `set_dynamic_hw_size` chose.
        self.choice: Choice | None = None


@returns_value(0)
def create_data_buffer(ptr: int, size: int) -> int:
    buffer = DataBuffer(integer("ptr", ptr), integer("size", size))
    return state.unfinalized().handles.add(buffer)


@releases
def destroy_data_buffer(data_buffer: int) -> None:
    """The memory that it points to is not freed."""
    state.current.handles.remove(find_buffer(data_buffer))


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
    state.current.handles.remove(find_dataset(dataset))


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


def find_buffer(handle: object) -> DataBuffer:
    return state.unfinalized().handles.get(DataBuffer, handle)


def find_dataset(handle: object) -> Dataset:
    return state.unfinalized().handles.get(Dataset, handle)


def index_below(count: int, index: object) -> int:
    if (number := integer("index", index)) >= count:
        raise invalid("index", f"less than {count}", number)
    return number
