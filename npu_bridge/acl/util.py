"""Pointers to and from Python objects, and threads. A call without a status raises instead."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.acl.core import state
from npu_bridge.acl.core.reports import start_thread, stop_thread
from npu_bridge.acl.status import integer, invalid
from npu_bridge.base.messages import must_be

__all__ = [
    "bytes_to_ptr",
    "numpy_contiguous_to_ptr",
    "numpy_to_ptr",
    "ptr_to_bytes",
    "ptr_to_numpy",
    "start_thread",
    "stop_thread",
]

_NUMPY_TYPES = {int(np.dtype(code).num): np.dtype(code) for code in "?bBhHiIlLqQefdFD"}


def bytes_to_ptr(data: bytes) -> int:
    """Return the real address of `data`, which may be copied into. Keep `data` while you use it."""
    if not isinstance(data, bytes):
        raise TypeError(must_be("data", "a bytes object", data))
    return state.current.memory.exported.add_bytes(data)


def numpy_to_ptr(array: NDArray[Any]) -> int:
    """Return the real address of a C-contiguous array. Keep the array while you use it."""
    _check_array(array)
    if not array.flags.c_contiguous:
        raise ValueError(
            f"array must be C-contiguous, and has the strides {array.strides} for the shape "
            f"{array.shape}. Use numpy_contiguous_to_ptr."
        )
    memory, address = state.current.memory, array.ctypes.data
    if not memory.is_allocated(address):
        memory.exported.add_array(array)
    return address


def numpy_contiguous_to_ptr(array: NDArray[Any]) -> tuple[int, NDArray[Any]]:
    """Return ``ptr, array``, where the array is a copy if the one given is not C-contiguous."""
    _check_array(array)
    contiguous = array if array.flags.c_contiguous else array.copy(order="C")
    return numpy_to_ptr(contiguous), contiguous


def ptr_to_bytes(ptr: int, size: int) -> bytes:
    """Return a copy of host memory."""
    return state.current.memory.host_region(ptr, integer("size", size)).to_bytes()


def ptr_to_numpy(ptr: int, shape: Sequence[int], npy_type: int) -> NDArray[Any]:
    """Return a view of host memory. `npy_type` is NumPy's type number, ``dtype.num``.

    It is a copy for memory that came from neither `malloc_host` nor this module, since nothing
    could keep that alive.
    """
    if not isinstance(shape, tuple | list):
        raise TypeError(must_be("shape", "a tuple of sizes", shape))
    sizes = tuple(integer("Each size in shape", size) for size in shape)
    if (dtype := _NUMPY_TYPES.get(integer("npy_type", npy_type))) is None:
        raise invalid("npy_type", "the dtype.num of a NumPy number type", npy_type)
    region = state.current.memory.host_region(ptr, math.prod(sizes) * dtype.itemsize)
    array = region.as_array(dtype, sizes)
    if region.backing is None:
        return array.copy()
    array.flags.writeable = region.is_safe_to_write
    return array


def _check_array(array: object) -> None:
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        raise TypeError(must_be("array", "a NumPy array that holds no Python objects", array))
