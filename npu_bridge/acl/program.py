"""The AscendCL program behind ``msame``: one model, with a buffer for each input and output."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import acl
from npu_bridge.acl.core.tensors import DATA_TYPES, FORMATS, TensorSpec, described
from npu_bridge.acl.models.loading import find_model
from npu_bridge.base.messages import must_be, show
from npu_bridge.models.om.recipe import BATCH, DIMS, IMAGE, RANGE

_FLAGS = {BATCH: "--dymBatch", IMAGE: "--dymHW", DIMS: "--dymDims", RANGE: "--dymShape"}
#: The kind of `memcpy` that takes its direction from the addresses.
_BY_ADDRESS = 4


def checked(result: Any) -> Any:
    """Return the value of an `acl` call, or raise its error if its status is not 0."""
    *values, status = result if isinstance(result, tuple) else (result,)
    if status:
        raise ValueError(acl.get_recent_err_msg())
    return values[0] if values else None


class AclProgram:
    def __init__(self, path: str, device: int, output_sizes: Sequence[int]) -> None:
        """Load the model. `output_sizes` enlarges the outputs' buffers."""
        with ExitStack() as stack:
            self._stack = stack
            checked(acl.init())
            stack.callback(acl.finalize)
            checked(acl.rt.set_device(device))
            self._model = checked(acl.mdl.load_from_file(path))
            stack.callback(acl.mdl.unload, self._model)
            self._description = description = find_model(self._model).description
            if description.attached:
                raise ValueError("The model has dynamic AIPP, which only a program can set.")
            count = len(description.declared)
            self._tensors: Sequence[TensorSpec] = description.largest_inputs[:count]
            self._inputs = self._dataset([tensor.size for tensor in description.largest_inputs])
            sizes = [tensor.size for tensor in description.largest_outputs]
            is_open = any(-1 in tensor.dims for tensor in description.largest_outputs)
            if len(output_sizes) != len(sizes) and (output_sizes or is_open):
                rule = f"a size for each of the model's {len(sizes)} outputs"
                raise ValueError(must_be("--outputSize", rule, list(output_sizes)))
            self._outputs = self._dataset(list(map(max, sizes, output_sizes or sizes)))
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def ports(self) -> Iterator[str]:
        sides = {"input": self._tensors, "output": self._description.current_outputs}
        for side, tensors in sides.items():
            for index, (name, dtype, dims, _) in enumerate(tensors):
                yield f"{side} {index}: {name}, {dtype} {list(dims)}"

    def require_fixed_shapes(self) -> None:
        if key := self._description.recipe.dynamic_key:
            given = getattr(self._description.recipe, key)
            raise ValueError(f"The model has the {key} {show(given)}. Choose with {_FLAGS[key]}.")

    def choose_gear(self, flag: str, gear: Sequence[int]) -> None:
        self._require_flag(flag)
        if len(gear) != (count := 1 if flag == _FLAGS[BATCH] else 2):
            raise ValueError(must_be(flag, f"{count} of the model's sizes", list(gear)))
        choose: Any = acl.mdl.set_dynamic_batch_size if count == 1 else acl.mdl.set_dynamic_hw_size
        checked(choose(self._model, self._inputs, len(self._tensors), *gear))
        self._tensors = self._description.by_gear[tuple(gear)].buffers

    def choose_shapes(self, flag: str, shapes: Mapping[str, Sequence[int]]) -> None:
        self._require_flag(flag)
        names = [tensor.name for tensor in self._tensors]
        if not shapes.keys() <= set(names):
            raise ValueError(must_be(f"The names in {flag}", f"among {names}", list(shapes)))
        declared = self._description.declared
        self._tensors = [t._replace(dims=tuple(shapes.get(t.name, t.dims))) for t in declared]
        if flag == _FLAGS[DIMS]:
            dims = {"dims": [size for tensor in self._tensors for size in tensor.dims]}
            checked(acl.mdl.set_input_dynamic_dims(self._model, self._inputs, len(names), dims))
            return
        self._inputs = self._dataset([tensor.size for tensor in self._tensors])
        for index, tensor in enumerate(self._tensors):
            desc = acl.create_tensor_desc(
                DATA_TYPES[tensor.dtype.name], list(tensor.dims), FORMATS["ND"]
            )
            checked(acl.mdl.set_dataset_tensor_desc(self._inputs, desc, index))
            checked(acl.destroy_tensor_desc(desc))

    def feed(self, paths: Sequence[Path]) -> None:
        """Upload a file, or else zeros, to each input. A file may have the largest gear's size."""
        if paths and len(paths) != len(self._tensors):
            rule = f"one file or folder for each of {[tensor.name for tensor in self._tensors]}"
            raise ValueError(must_be("--input", rule, list(map(str, paths))))
        for index, tensor in enumerate(self._tensors):
            address, room = _span(self._inputs, index)
            if paths and (size := paths[index].stat().st_size) not in (tensor.size, room):
                raise ValueError(
                    f"{show(str(paths[index]))} has {size} bytes, and the input "
                    f"{show(tensor.name)} takes {tensor.size}: {tensor.dtype} {list(tensor.dims)}."
                )
            data = np.fromfile(paths[index], np.uint8) if paths else np.zeros(room, np.uint8)
            checked(acl.rt.memcpy(address, room, data.ctypes.data, data.size, _BY_ADDRESS))

    def run(self) -> float:
        """Run the model, and return the seconds that it took."""
        start = time.perf_counter()
        checked(acl.mdl.execute(self._model, self._inputs, self._outputs))
        return time.perf_counter() - start

    def results(self) -> Iterator[NDArray[Any]]:
        for index in range(acl.mdl.get_dataset_num_buffers(self._outputs)):
            tensor = described(acl.mdl.get_dataset_tensor_desc(self._outputs, index))
            array, (address, _) = np.empty(tensor.dims, tensor.dtype), _span(self._outputs, index)
            checked(
                acl.rt.memcpy(array.ctypes.data, array.nbytes, address, array.nbytes, _BY_ADDRESS)
            )
            yield array

    def _require_flag(self, flag: str) -> None:
        wanted = _FLAGS.get(self._description.recipe.dynamic_key or "")
        if flag != wanted:
            takes = f"takes {wanted}" if wanted else "has fixed shapes"
            raise ValueError(f"{flag} does not fit the model, which {takes}.")

    def _dataset(self, sizes: Sequence[int]) -> int:
        dataset = acl.mdl.create_dataset()
        self._stack.callback(acl.mdl.destroy_dataset, dataset)
        for size in sizes:
            address = checked(acl.rt.malloc(max(size, 1), 0))
            self._stack.callback(acl.rt.free, address)
            buffer = acl.create_data_buffer(address, size)
            self._stack.callback(acl.destroy_data_buffer, buffer)
            checked(acl.mdl.add_dataset_buffer(dataset, buffer))
        return dataset


def _span(dataset: int, index: int) -> tuple[int, int]:
    buffer = acl.mdl.get_dataset_buffer(dataset, index)
    return acl.get_data_buffer_addr(buffer), acl.get_data_buffer_size(buffer)
