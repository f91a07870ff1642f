"""The calls that run an operator on a stream."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from npu_bridge import runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream, is_null
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.tensors import TensorDesc, TensorSpec
from npu_bridge.acl.memory.regions import Region, launch_using
from npu_bridge.acl.models.datasets import DataBuffer
from npu_bridge.acl.models.loading import import_tensorflow, run_loaded
from npu_bridge.acl.operators.attributes import Attributes
from npu_bridge.acl.status import (
    AclError,
    Status,
    each_of,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
    text,
)
from npu_bridge.options import Options

if TYPE_CHECKING:
    from npu_bridge.models.loaded import LoadedModel

#: An address and a size.
Span = tuple[int, int]
_MISMATCH = {"input": Status.OP_INPUT_NOT_MATCH, "output": Status.OP_OUTPUT_NOT_MATCH}
#: How many built operators are cached.
_CACHE_SIZE = 64


class Operator(Resource):
    kind = "operator handle"

    def __init__(
        self,
        op_type: str,
        inputs: Sequence[TensorDesc],
        outputs: Sequence[TensorDesc],
        attrs: Mapping[str, Any],
    ) -> None:
        self._inputs = [(desc.tensor, desc.constant) for desc in inputs]
        self._outputs = [desc.tensor for desc in outputs]
        given = [tensor for tensor, _ in self._inputs if tensor]
        if any(tensor and -1 in tensor.dims for tensor in (*given, *self._outputs)):
            raise AclError(Status.INVALID_PARAM, "An operator's tensors must have fixed shapes.")
        self._loaded = _loaded(op_type, given, attrs, list(filter(None, self._outputs)))

    def queue(self, inputs: Sequence[Span], outputs: Sequence[Span], stream: object) -> None:
        found = find_stream(stream)
        needed = [tensor if constant is None else None for tensor, constant in self._inputs]
        sources = _regions("input", needed, inputs)
        targets = _regions("output", self._outputs, outputs)

        def run() -> None:
            remaining, arrays = iter(sources), []
            for tensor, constant in self._inputs:
                if tensor:
                    data = next(remaining).to_bytes() if constant is None else constant
                    arrays.append(np.frombuffer(data, tensor.dtype).reshape(tensor.dims))
            results = run_loaded("operator", self._loaded, arrays, found.queue)
            for tensor, result in zip(filter(None, self._outputs), results, strict=True):
                _check_output(tensor, result.shape)
            for region, result in zip(targets, results, strict=True):
                region.as_array(result.dtype, result.shape)[...] = result

        launch_using(found, sources + targets, run)


@returns_status
def set_model_dir(model_dir: str | os.PathLike[str]) -> None:
    """Only check the path, since an operator is built at its first use."""
    if not isinstance(model_dir, str | os.PathLike):
        raise invalid("model_dir", "a path", model_dir)


@returns_status
def execute(
    op_type: str,
    input_descs: list[int],
    inputs: list[int],
    output_descs: list[int],
    outputs: list[int],
    attr: int,
    stream: int,
) -> None:
    """Queue an operator of the card's op table, by the card's name or TensorFlow's."""
    operator = _operator(op_type, input_descs, output_descs, attr)
    operator.queue(_spans("inputs", inputs), _spans("outputs", outputs), stream)


execute_v2 = execute


@returns_pair(int)
def create_handle(op_type: str, input_descs: list[int], output_descs: list[int], attr: int) -> int:
    return state.initialized().handles.add(_operator(op_type, input_descs, output_descs, attr))


@returns_pair(int)
def create_handle_for_cast(source_desc: int, target_desc: int, truncate: int) -> int:
    return state.initialized().handles.add(_operator("Cast", [source_desc], [target_desc], 0))


@returns_status
def execute_with_handle(handle: int, inputs: list[int], outputs: list[int], stream: int) -> None:
    operator = state.initialized().handles.get(Operator, handle)
    operator.queue(_spans("inputs", inputs), _spans("outputs", outputs), stream)


@releases
def destroy_handle(handle: int) -> None:
    state.destroy(Operator, handle)


@returns_status
def cast(
    source_desc: int, source: int, target_desc: int, target: int, truncate: int, stream: int
) -> None:
    """Queue a cast. `truncate` is reserved."""
    operator = _operator("Cast", [source_desc], [target_desc], 0)
    operator.queue(_spans("source", [source]), _spans("target", [target]), stream)


def _operator(op_type: object, inputs: object, outputs: object, attr: object) -> Operator:
    def descs(name: str, handles: object) -> list[TensorDesc]:
        return [state.find(TensorDesc, handle) for handle in each_of(name, handles, integer)]

    attrs = {} if is_null(attr, "attr") else state.find(Attributes, attr).values
    described = descs("input_descs", inputs), descs("output_descs", outputs)
    return Operator(text("op_type", op_type), *described, attrs)


def _spans(name: str, handles: object) -> list[Span]:
    buffers = (state.find(DataBuffer, handle) for handle in each_of(name, handles, integer))
    return [(buffer.address, buffer.size) for buffer in buffers]


def _regions(
    side: str, tensors: Sequence[TensorSpec | None], spans: Sequence[Span]
) -> list[Region]:
    if len(spans) != len(tensors):
        message = f"There are {len(tensors)} {side} descriptions, and {len(spans)} buffers."
        raise AclError(_MISMATCH[side], message)
    regions, device = [], current_context().device
    for position, (tensor, (address, size)) in enumerate(zip(tensors, spans, strict=True)):
        if tensor:
            name = f"The {side} {position}"
            if size < tensor.size:
                message = f"{name} takes {tensor.size} bytes. Its buffer has {size}."
                raise AclError(_MISMATCH[side], message)
            region = state.current.memory.region(name, address, tensor.size, write=side == "output")
            regions.append(region.require_on(device))
    return regions


def _check_output(tensor: TensorSpec, shape: Sequence[int]) -> None:
    if np.prod(shape) != np.prod(tensor.dims):
        message = f"An output has the shape {list(shape)}, and is described as {list(tensor.dims)}."
        raise AclError(Status.OP_OUTPUT_NOT_MATCH, message)


def _loaded(
    op_type: str,
    inputs: Sequence[TensorSpec],
    attrs: Mapping[str, Any],
    outputs: Sequence[TensorSpec],
) -> LoadedModel:
    device, built = current_context().device, state.current.operators
    import_tensorflow()
    key = repr((device.id, op_type, inputs, sorted(attrs.items()), outputs))
    if (loaded := built.pop(key, None)) is None:
        from npu_bridge.acl.operators.building import build
        from npu_bridge.models.loaded import LoadedModel
        from npu_bridge.models.model import ModelError

        model = build(op_type, inputs, attrs, outputs)
        for tensor, port in zip(outputs, model.outputs, strict=True):
            if (shape := model.graph.get_tensor_by_name(port.tensor).shape).is_fully_defined():
                _check_output(tensor, shape.as_list())
        try:
            # The program has given it all its memory, so the device is charged nothing.
            observers = [state.current.profiling.observer(device.id)]
            host = runtime.host_device()
            loaded = LoadedModel(model, Options(), device=host, observers=observers)
        except ModelError as error:
            raise AclError(Status.OP_INPUT_NOT_MATCH, str(error)) from None
    built[key] = loaded
    for stale in list(built)[:-_CACHE_SIZE]:
        built.pop(stale, None)
    return loaded
