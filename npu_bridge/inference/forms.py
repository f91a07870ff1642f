"""Turns what a caller passes into a model's arrays, and its results back into the same form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.inference.errors import InputError, PredictError
from npu_bridge.inference.tensor import Tensor
from npu_bridge.models.arrays import array_for
from npu_bridge.models.model import Port

Arrays = list[NDArray[Any]]
Value = Tensor | NDArray[Any]
Inputs = Sequence[Value] | Mapping[str, Value]
#: Gives the outputs in the form that the inputs had.
Packer = Callable[[Arrays], Any]


class _Outputs(dict[str, Any]):
    """Results by their names. The vendor's name of an output finds it too."""

    def __init__(self, ports: Sequence[Port], values: Sequence[Any]) -> None:
        super().__init__(zip((port.name for port in ports), values, strict=True))
        self._names = {port.card_name: port.name for port in ports if port.card_name}

    def __missing__(self, card_name: str) -> Any:
        if (name := self._names.get(card_name, card_name)) not in self:
            raise KeyError(card_name)
        return self[name]


class Forms:
    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._input_names = [port.name for port in inputs]
        self._output_names = [port.name for port in outputs]
        self._has_card_names = any(port.card_name for port in outputs)
        #: The shapes and types of the latest request. Arrays like them need no second look.
        self._last_checked: list[tuple[tuple[int, ...], np.dtype[Any]]] | None = None

    def unpack(self, inputs: Inputs) -> tuple[Arrays, Packer]:
        values: Sequence[Value]
        if isinstance(inputs, (list, tuple)):
            values, by_name = inputs, False
        elif isinstance(inputs, Mapping):
            values, by_name = self._in_order(inputs), True
        else:
            raise TypeError(must_be("inputs", "a list, a tuple or a dict", inputs))
        found = [(v.shape, v.dtype) if type(v) is np.ndarray else None for v in values]
        arrays = cast(Arrays, values) if found == self._last_checked else self._checked(values)
        pack: Packer = self._as_tensors if values and isinstance(values[0], Tensor) else list
        if by_name:
            return arrays, lambda outputs: self._by_name(pack(outputs))
        return arrays, pack

    def fill(self, tensors: list[Tensor], outputs: Arrays) -> list[Tensor]:
        """Put `outputs` into tensors that the caller made. If one does not fit, none changes."""
        if len(tensors) != len(outputs):
            rule = f"one for each of {self._output_names}"
            raise PredictError(must_be("The number of outputs", rule, len(tensors)))
        shaped = [tensor._shaped(array) for tensor, array in zip(tensors, outputs, strict=True)]
        for name, tensor, array, fitted in zip(
            self._output_names, tensors, outputs, shaped, strict=True
        ):
            if fitted is None or tensor._dtype != array.dtype:
                rule = f"of type {array.dtype} and shape {list(array.shape)}"
                raise PredictError(must_be(f"The tensor for the output {show(name)}", rule, tensor))
        for tensor, fitted in zip(tensors, shaped, strict=True):
            tensor._hold(fitted)
        return list(tensors)

    def _by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        if self._has_card_names:
            return _Outputs(self._outputs, values)
        return dict(zip(self._output_names, values, strict=True))

    def _checked(self, values: Sequence[Value]) -> Arrays:
        for value in values:
            if not isinstance(value, np.ndarray | np.generic | Tensor):
                raise TypeError(must_be("Each input", "a Tensor or a NumPy array", value))
        if len(values) != len(self._inputs):
            rule = f"one for each of {self._input_names}"
            raise InputError(must_be("The number of inputs", rule, len(values)))
        arrays = list(map(_array_for, self._inputs, values))
        if all(array.dtype.kind != "O" for array in arrays):
            self._last_checked = [(array.shape, array.dtype) for array in arrays]
        return arrays

    def _as_tensors(self, outputs: Arrays) -> list[Tensor]:
        tensors = []
        for name, array in zip(self._output_names, outputs, strict=True):
            tensors.append(Tensor._blank(name, array.dtype, array.shape))
            tensors[-1]._hold(array)
        return tensors

    def _in_order(self, inputs: Mapping[str, Value]) -> list[Value]:
        names = self._input_names
        for key in inputs:
            if key not in names:
                hint = suggestion(str(key), names)
                raise InputError(f"The model has no input {show(key)}. It has {names}.{hint}")
        if missing := [name for name in names if name not in inputs]:
            raise InputError(f"The input {show(missing[0])} is missing. The model has {names}.")
        return [inputs[name] for name in names]


def _array_for(port: Port, value: Value) -> NDArray[Any]:
    data = value._data if isinstance(value, Tensor) else value
    if data is None:
        raise InputError(f"The input {show(port.name)} holds no data. Call set_data_from_numpy().")
    try:
        return array_for(port, data)
    except ValueError as error:
        raise InputError(str(error)) from None
