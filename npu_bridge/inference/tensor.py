"""MindSpore Lite's ``Tensor``, with the methods of its older form and the properties of 2.x."""

from __future__ import annotations

import enum
import math
import re
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import must_be, show
from npu_bridge.inference.settings import list_of
from npu_bridge.models.model import fits
from npu_bridge.models.om.recipe import OPEN
from npu_bridge.options.rules import Integer


class DataType(enum.Enum):
    UNKNOWN = 0
    BOOL = 30
    INT8 = 32
    INT16 = 33
    INT32 = 34
    INT64 = 35
    UINT8 = 37
    UINT16 = 38
    UINT32 = 39
    UINT64 = 40
    FLOAT16 = 42
    FLOAT32 = 43
    FLOAT64 = 44
    INVALID = 2147483647


class Format(enum.Enum):
    """A tensor's layout. It is only a label: nothing is transposed for it."""

    DEFAULT = -1
    NCHW = 0
    NHWC = 1
    NHWC4 = 2
    HWKC = 3
    HWCK = 4
    KCHW = 5
    CKHW = 6
    KHWC = 7
    CHWK = 8
    HW = 9
    HW4 = 10
    NC = 11
    NC4 = 12
    NC4HW4 = 13
    NCDHW = 15
    NWC = 16
    NCW = 17
    NDHWC = 18
    NC8HW8 = 19


_NUMPY_TYPES = {
    kind: np.dtype(kind.name.lower())
    for kind in DataType
    if kind not in (DataType.UNKNOWN, DataType.INVALID)
}
_DATA_TYPES = {dtype: kind for kind, dtype in _NUMPY_TYPES.items()}


def _checked(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(must_be(name, f"a {kind.__name__}", value))
    return value


class Tensor:
    """A name, a type and a shape, with or without data. It keeps its own copy of the data.

    A size of -1 is open: data that is set later decides it.
    """

    def __init__(
        self,
        tensor: Tensor | NDArray[Any] | None = None,
        shape: Sequence[int] | None = None,
        dtype: DataType | None = None,
        device: str | None = None,
    ) -> None:
        self._name, self._format = "", Format.NCHW
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        #: None for a model's input of any rank.
        self._declared: list[int] | None = []
        self._data: NDArray[Any] | None = None
        self._device_id = None if device is None else _device_id(device)
        self._release: weakref.finalize[[], Tensor] | None = None
        if shape is not None:
            self.set_shape(shape)
        if dtype is not None:
            self.set_data_type(dtype)
        if tensor is None:
            return
        if not isinstance(tensor, Tensor | np.ndarray):
            raise TypeError(must_be("tensor", "a Tensor or a NumPy array", tensor))
        if shape is not None and list(shape) != list(tensor.shape):
            raise TypeError(must_be("shape", f"that of tensor, {list(tensor.shape)}", shape))
        found = tensor._dtype if isinstance(tensor, Tensor) else tensor.dtype.newbyteorder("=")
        if dtype is not None and self._dtype != found:
            raise TypeError(must_be("dtype", f"that of tensor, {found}", dtype))
        self._dtype, self._declared = found, list(tensor.shape)
        if isinstance(tensor, Tensor):
            self._name, self._format = tensor._name, tensor._format
        if (data := tensor._data if isinstance(tensor, Tensor) else tensor) is not None:
            self._hold(np.array(data, found, order="C"))

    @classmethod
    def _blank(cls, name: str, dtype: np.dtype[Any], shape: Sequence[int | None] | None) -> Tensor:
        tensor = cls()
        tensor._name, tensor._dtype = name, dtype
        tensor._declared = None if shape is None else [OPEN if n is None else n for n in shape]
        return tensor

    def get_tensor_name(self) -> str:
        return self._name

    def set_tensor_name(self, tensor_name: str) -> None:
        self._name = _checked("name", tensor_name, str)

    def get_data_type(self) -> DataType:
        """Return the type: ``UNKNOWN`` for strings and others that MindSpore Lite cannot name."""
        return _DATA_TYPES.get(self._dtype, DataType.UNKNOWN)

    def set_data_type(self, data_type: DataType) -> None:
        """Set the type. Another type drops the data."""
        if _checked("dtype", data_type, DataType) is self.get_data_type():
            return
        if data_type not in _NUMPY_TYPES:
            raise ValueError(must_be("dtype", "a type of numbers, or BOOL", data_type))
        self._dtype = _NUMPY_TYPES[data_type]
        self._hold(None)

    def get_shape(self) -> list[int]:
        return list(self._declared or () if self._data is None else self._data.shape)

    def set_shape(self, shape: Sequence[int]) -> None:
        """Set the shape. The data stays if it fills the new shape, and is dropped otherwise."""
        self._declared = list_of(Integer(OPEN).check)("shape", shape)
        self._hold(None if self._data is None else self._shaped(self._data))

    def get_format(self) -> Format:
        return self._format

    def set_format(self, tensor_format: Format) -> None:
        self._format = _checked("format", tensor_format, Format)

    def get_element_num(self) -> int:
        """Count the elements. An open size counts as 1."""
        return abs(math.prod(self.get_shape()))

    def get_data_size(self) -> int:
        return self.get_element_num() * self._dtype.itemsize

    name = property(get_tensor_name, set_tensor_name)
    dtype = property(get_data_type, set_data_type)
    shape = property(get_shape, set_shape)
    format = property(get_format, set_format)
    element_num = property(get_element_num)
    data_size = property(get_data_size)

    @property
    def device(self) -> str:
        return "cpu" if self._device_id is None else f"ascend:{self._device_id}"

    def set_data_from_numpy(self, numpy_obj: NDArray[Any]) -> None:
        """Copy in an array of this type and this number of elements, in any shape."""
        array = _checked("numpy_obj", numpy_obj, np.ndarray)
        is_text = self._dtype.kind == "O" and array.dtype.kind in "SU"
        if array.dtype.newbyteorder("=") != self._dtype and not is_text:
            raise RuntimeError(must_be(self._title, f"given {self._dtype} data", array.dtype.name))
        shaped = self._shaped(np.array(array, self._dtype, order="C"))
        if shaped is None:
            rule = f"given data that fills its shape {self._declared}, or another shape first"
            raise RuntimeError(must_be(self._title, rule, list(array.shape)))
        self._hold(shaped)

    def get_data_to_numpy(self) -> NDArray[Any]:
        if self._data is None:
            raise RuntimeError(f"{self._title} holds no data. Call set_data_from_numpy() first.")
        return self._data.copy()

    def __repr__(self) -> str:
        return (
            f"Tensor(name={self.name!r}, dtype={self.dtype}, shape={self.shape}, "
            f"format={self.format}, element_num={self.element_num}, data_size={self.data_size}, "
            f"device={self.device!r})"
        )

    @property
    def _title(self) -> str:
        return f"The tensor {show(self._name)}" if self._name else "The tensor"

    def _shaped(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """Give `array` the declared shape, or return None if it has too few or many elements."""
        try:
            return (
                array if fits(array.shape, self._declared) else array.reshape(self._declared or [])
            )
        except ValueError:
            return None

    def _hold(self, data: NDArray[Any] | None) -> None:
        """Take `data` without a copy. It is never written to, so a request may share it."""
        if self._release is not None:
            self._release()
        if self._device_id is not None and data is not None:
            self._data = None  # It has no memory if the device is full.
            memory = runtime.get_device(self._device_id).memory
            self._release = weakref.finalize(self, memory.reserve(data.nbytes, "a Tensor").release)
        self._data = data


def _device_id(device: object) -> int | None:
    rule = "'cpu', 'ascend' or 'ascend:<id>'"
    match = re.fullmatch(r"cpu|ascend(?::(\d{1,9}))?", _checked("device", device, str).lower())
    if match is None:
        raise ValueError(must_be("device", rule, device))
    return None if match[0] == "cpu" else runtime.get_device(int(match[1] or 0)).id
