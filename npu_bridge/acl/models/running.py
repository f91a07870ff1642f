"""The calls that choose a gear and run a model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from npu_bridge import log, runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream
from npu_bridge.acl.memory.regions import Region, launch_using
from npu_bridge.acl.models.datasets import Choice, Dataset, find_buffer, find_dataset
from npu_bridge.acl.models.describing import gears_of
from npu_bridge.acl.models.loading import GEAR_INPUT, Model, find_model
from npu_bridge.acl.models.settings import Gear
from npu_bridge.acl.models.shapes import Layout, Tensor
from npu_bridge.acl.status import AclError, Status, integer, invalid, returns_status
from npu_bridge.base.messages import show

_MISMATCH = {"input": Status.MODEL_INPUT_NOT_MATCH, "output": Status.MODEL_OUTPUT_NOT_MATCH}


class _Run:
    """One checked run. It needs the memory of its datasets, and no longer the datasets."""

    def __init__(self, model_id: int, inputs: int, outputs: int) -> None:
        context, self.model = current_context(), find_model(model_id)
        if self.model.context is not context:
            raise AclError(
                Status.RT_MODEL_CONTEXT,
                f"The model was loaded in the context {self.model.context.handle}, and this "
                f"thread's context is {context.handle}.",
            )
        if self.model.process_id != os.getpid():
            message = "The model was loaded before the process forked, and cannot run in the child."
            raise AclError(Status.FEATURE_UNSUPPORTED, message)
        input_set, output_set = find_dataset(inputs), find_dataset(outputs)
        self._layout = _chosen_layout(self.model, input_set)
        gear_input = self.model.description.declared_inputs[len(self._layout.inputs) :]
        self.sources = self._regions("input", input_set, self._layout.inputs + gear_input)
        self.targets = self._regions("output", output_set, self._layout.outputs)

    def __call__(self, stream: runtime.Stream) -> None:
        # Copied, since an output's buffer may also be an input's.
        arrays = [
            region.first(tensor.size).as_array(tensor.dtype, tensor.dims).copy()
            for tensor, region in zip(self._layout.inputs, self.sources, strict=False)
        ]
        results = self.model.run(arrays, stream)
        pairs = zip(self._layout.outputs, results, strict=True)
        outputs = tuple(tensor._replace(dims=result.shape) for tensor, result in pairs)
        for tensor, region in zip(outputs, self.targets, strict=True):
            _check_room("output", tensor, region.count)
        for tensor, region, result in zip(outputs, self.targets, results, strict=True):
            region.first(tensor.size).as_array(tensor.dtype, tensor.dims)[...] = result
        if outputs != self._layout.outputs or not self.model.description.gear_length:
            self.model.description.current_outputs = outputs

    def _regions(self, side: str, dataset: Dataset, tensors: Sequence[Tensor]) -> list[Region]:
        handles, description = tuple(dataset.buffers), self.model.description
        if len(handles) != len(tensors):
            raise AclError(
                _MISMATCH[side],
                f"The {side} dataset has {len(handles)} buffers, and the model's {side}s are "
                f"{[tensor.name for tensor in tensors]}.",
            )
        regions = []
        for handle, tensor in zip(handles, tensors, strict=True):
            buffer = find_buffer(handle)
            _check_room(side, tensor, buffer.size)
            if side == "input" and buffer.size > tensor.size and not description.gear_length:
                log.warn_once(
                    f"The input {show(tensor.name)} has the shape {list(tensor.dims)}, so only the "
                    f"first {tensor.size} bytes of its buffer are read. A .json model file can "
                    "set the batch size (see docs/acl.md)."
                )
            region = state.current.memory.region(
                f"The {side} {show(tensor.name)}",
                buffer.address,
                buffer.size,
                write=side == "output",
            )
            device = self.model.context.device
            if region.allocation is None or region.allocation.device is not device:
                raise region.refusal(f"is not memory of NPU {device.id}")
            regions.append(region)
        return regions


@returns_status
def execute(model_id: int, inputs: int, outputs: int) -> None:
    """Run on the calling thread, without waiting for any stream."""
    run = _Run(model_id, inputs, outputs)
    run(run.model.context.device.private_stream())


@returns_status
def execute_async(model_id: int, inputs: int, outputs: int, stream: int) -> None:
    """Queue a run. If it fails, `synchronize_stream` gives the status."""
    found = find_stream(stream)
    run = _Run(model_id, inputs, outputs)
    launch = launch_using(found, run.sources + run.targets, partial(run, found.queue))
    run.model.note_use(found.queue, launch)


@returns_status
def set_dynamic_batch_size(model_id: int, dataset: int, index: int, batch_size: int) -> None:
    """Choose the batch size for runs on this input dataset. `index` is the gear input's."""
    _choose(model_id, dataset, index, (integer("batch_size", batch_size),))


@returns_status
def set_dynamic_hw_size(model_id: int, dataset: int, index: int, height: int, width: int) -> None:
    """Choose the image size for runs on this input dataset. `index` is the gear input's."""
    _choose(model_id, dataset, index, (integer("height", height), integer("width", width)))


def _choose(model_id: int, dataset: int, index: int, gear: Gear) -> None:
    model, found = find_model(model_id), find_dataset(dataset)
    description = model.description
    gears = gears_of(description, len(gear))
    if integer("index", index) != (last := len(description.declared_inputs) - 1):
        raise invalid("index", f"{last}, which is that of {show(GEAR_INPUT)}", index)
    if gear not in gears:
        raise invalid("The size", f"one of the gears, {[list(g) for g in gears]}", list(gear))
    found.choice = Choice(model.handle, gear)
    description.current_outputs = description.layouts[gear].outputs


def _chosen_layout(model: Model, dataset: Dataset) -> Layout:
    description = model.description
    if not description.gear_length:
        return description.layouts[()]
    if (choice := dataset.choice) is None or choice.model_id != model.handle:
        call = "set_dynamic_batch_size" if description.gear_length == 1 else "set_dynamic_hw_size"
        message = f"The model has gears. Call {call} on the input dataset first."
        raise AclError(Status.MODEL_INPUT_NOT_MATCH, message)
    return description.layouts[choice.gear]


def _check_room(side: str, tensor: Tensor, size: int) -> None:
    if size < tensor.size:
        raise AclError(
            _MISMATCH[side],
            f"The {side} {show(tensor.name)} is {tensor.dtype} of the shape {list(tensor.dims)}, "
            f"which takes {tensor.size} bytes. Its buffer has {size}.",
        )
