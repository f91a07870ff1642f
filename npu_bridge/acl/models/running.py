"""The calls that choose a gear and run a model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from npu_bridge import log, runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream
from npu_bridge.acl.core.tensors import TensorSpec
from npu_bridge.acl.memory.regions import Region, launch_using
from npu_bridge.acl.models.datasets import DataBuffer, Dataset, GearChoice
from npu_bridge.acl.models.describing import all_dims
from npu_bridge.acl.models.description import GEAR_INPUT, GearTensors
from npu_bridge.acl.models.loading import AclModel, find_model
from npu_bridge.acl.status import AclError, Status, each_of, integer, invalid, returns_status
from npu_bridge.base.messages import show
from npu_bridge.models.om import aipp, shapes
from npu_bridge.models.om.recipe import BATCH, DIMS, IMAGE, RANGE, Gear

_CHOOSERS = {
    BATCH: "set_dynamic_batch_size",
    IMAGE: "set_dynamic_hw_size",
    DIMS: "set_input_dynamic_dims",
}
_MISMATCH = {"input": Status.MODEL_INPUT_NOT_MATCH, "output": Status.MODEL_OUTPUT_NOT_MATCH}


class _Run:
    """One run, checked and ready to call. It needs its datasets' memory, but not the datasets."""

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
        input_set, self._output_set = state.find(Dataset, inputs), state.find(Dataset, outputs)
        self._tensors = _chosen_tensors(self.model, input_set)
        self._buffers, self._steps = _with_aipp(self.model, input_set, self._tensors)
        expected = self._buffers + self.model.description.extras
        self.sources = self._regions("input", input_set, expected)
        self.targets = self._regions("output", self._output_set, self._tensors.outputs)

    def __call__(self, stream: runtime.Stream) -> None:
        # Copied, since an output's buffer may also be an input's.
        arrays = [
            region.first(tensor.size).as_array(tensor.dtype, tensor.dims).copy()
            for tensor, region in zip(self._buffers, self.sources, strict=False)
        ]
        for position, steps in self._steps.items():
            dims, recipe = self._tensors.inputs[position].dims, self.model.description.recipe
            arrays[position] = aipp.preprocess(steps, arrays[position], dims, recipe.input_format)
        results = self.model.run(arrays, stream)
        pairs = zip(self._tensors.outputs, results, strict=True)
        outputs = tuple(tensor._replace(dims=result.shape) for tensor, result in pairs)
        for tensor, region in zip(outputs, self.targets, strict=True):
            _check_room("output", tensor, region.count)
        for tensor, region, result in zip(outputs, self.targets, results, strict=True):
            region.first(tensor.size).as_array(tensor.dtype, tensor.dims)[...] = result
        if outputs != self._tensors.outputs or not self.model.description.has_gears:
            self.model.description.current_outputs = outputs
        self._output_set.tensors = dict(enumerate(outputs))

    def _regions(self, side: str, dataset: Dataset, tensors: Sequence[TensorSpec]) -> list[Region]:
        handles, description = tuple(dataset.buffers), self.model.description
        if len(handles) != len(tensors):
            raise AclError(
                _MISMATCH[side],
                f"The {side} dataset has {len(handles)} buffers, and the model's {side}s are "
                f"{[tensor.name for tensor in tensors]}.",
            )
        regions = []
        for handle, tensor in zip(handles, tensors, strict=True):
            buffer = state.find(DataBuffer, handle)
            _check_room(side, tensor, buffer.size)
            is_fixed = not (description.recipe.dynamic_key or description.attached)
            if side == "input" and buffer.size > tensor.size and is_fixed:
                log.warn_once(
                    f"The input {show(tensor.name)} has the shape {list(tensor.dims)}, so only the "
                    f"first {tensor.size} bytes of its buffer are read. atc's --input_shape "
                    "sets the batch size."
                )
            name, write = f"The {side} {show(tensor.name)}", side == "output"
            region = state.current.memory.region(name, buffer.address, buffer.size, write=write)
            regions.append(region.require_on(self.model.context.device))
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
    run.model.record_use(found.queue, launch)


@returns_status
def set_dynamic_batch_size(model_id: int, dataset: int, index: int, batch_size: int) -> None:
    """Choose the batch size for runs on this input dataset. `index` is the gear input's."""
    _choose(model_id, dataset, index, BATCH, (integer("batch_size", batch_size),))


@returns_status
def set_dynamic_hw_size(model_id: int, dataset: int, index: int, height: int, width: int) -> None:
    """Choose the image size for runs on this input dataset. `index` is the gear input's."""
    _choose(model_id, dataset, index, IMAGE, (integer("height", height), integer("width", width)))


@returns_status
def set_input_dynamic_dims(model_id: int, dataset: int, index: int, dims: dict[str, Any]) -> None:
    """Choose a gear by ``dims["dims"]``, the dimensions of all inputs in a row."""
    if not isinstance(dims, dict):
        raise invalid("dims", "a dict with the key 'dims'", dims)
    sizes = each_of("dims", dims.get("dims"), integer)
    description = find_model(model_id).description
    rows = {gear: all_dims(at_gear.inputs) for gear, at_gear in description.by_gear.items()}
    gear = next((gear for gear, row in rows.items() if row == sizes), None)
    if gear is None and description.recipe.dynamic_dims:
        raise invalid("dims", f"one of the gears, {show(list(rows.values()))}", sizes)
    _choose(model_id, dataset, index, DIMS, gear or ())


def _choose(model_id: int, dataset: int, index: int, key: str, gear: Gear) -> None:
    model, found = find_model(model_id), state.find(Dataset, dataset)
    description = model.description
    if description.recipe.dynamic_key != key:
        raise AclError(Status.MODEL_NOT_DYNAMIC, f"The model has no {key}. atc gives it one.")
    gears = description.recipe.gears
    if integer("index", index) != (last := len(description.declared_inputs) - 1):
        raise invalid("index", f"{last}, which is that of {show(GEAR_INPUT)}", index)
    if gear not in gears:
        raise invalid("The size", f"one of the gears, {[list(g) for g in gears]}", list(gear))
    found.choice = GearChoice(model.handle, gear)
    description.current_outputs = description.by_gear[gear].outputs


def _chosen_tensors(model: AclModel, dataset: Dataset) -> GearTensors:
    description = model.description
    if (key := description.recipe.dynamic_key) is None:
        return description.by_gear[()]
    if key == RANGE:
        return _within_ranges(model, dataset)
    if (choice := dataset.choice) is None or choice.model_id != model.handle:
        message = f"The model has gears. Call {_CHOOSERS[key]} on the input dataset first."
        raise AclError(Status.MODEL_INPUT_NOT_MATCH, message)
    return description.by_gear[choice.gear]


def _within_ranges(model: AclModel, dataset: Dataset) -> GearTensors:
    """Return a run's tensors for a model with ranges. The outputs' sizes are not yet known."""
    description, inputs = model.description, []
    for position, tensor in enumerate(description.declared):
        dims = dataset.tensors.get(position, tensor).dims
        fixed = [[size, size] for size in tensor.dims]
        bounds = description.recipe.input_shape_range.get(tensor.name, fixed)
        if not shapes.is_within(dims, bounds):
            raise AclError(
                Status.MODEL_INPUT_NOT_MATCH,
                f"The input {show(tensor.name)} has the shape {list(dims)}, outside its range, "
                f"{bounds}. Give its shape with set_dataset_tensor_desc.",
            )
        inputs.append(tensor._replace(dims=dims))
    outputs = (tensor._replace(dims=(0,)) for tensor in description.largest_outputs)
    try:
        return GearTensors(tuple(inputs), description.buffers(inputs), tuple(outputs))
    except ValueError as error:
        message = f"The model's AIPP cannot give inputs of these shapes. {error}"
        raise AclError(Status.MODEL_INPUT_NOT_MATCH, message) from None


def _with_aipp(
    model: AclModel, dataset: Dataset, at_gear: GearTensors
) -> tuple[tuple[TensorSpec, ...], dict[int, list[aipp.Aipp]]]:
    """Return what the buffers must hold, and the AIPP steps for each image of each input."""
    buffers, steps = list(at_gear.buffers), {}
    for position, declared in model.description.aipp.items():
        tensor, buffer = at_gear.inputs[position], buffers[position]
        count = tensor.dims[0]
        if isinstance(declared, aipp.Aipp):
            steps[position] = [declared] * count
            continue
        steps[position] = dataset.aipp.get(position, [])[:count]
        try:
            if len(steps[position]) < count:
                raise ValueError(f"Call set_input_aipp first, with settings for {count} images.")
            size = aipp.image_shape(tensor.dims, model.description.recipe.input_format)
            (source, *_) = [each.source_shape(size) for each in steps[position]]
            buffers[position] = buffer._replace(dims=(count, *source))
            if (needed := buffers[position].size) > buffer.size:
                raise ValueError(
                    f"It needs {needed} bytes, and max_src_image_size is {buffer.size}."
                )
        except ValueError as error:
            message = f"The dynamic AIPP of {show(tensor.name)} cannot be used. {error}"
            raise AclError(Status.INVALID_PARAM, message) from None
    return tuple(buffers), steps


def _check_room(side: str, tensor: TensorSpec, size: int) -> None:
    if size < tensor.size:
        raise AclError(
            _MISMATCH[side],
            f"The {side} {show(tensor.name)} is {tensor.dtype} of the shape {list(tensor.dims)}, "
            f"which takes {tensor.size} bytes. Its buffer has {size}.",
        )
