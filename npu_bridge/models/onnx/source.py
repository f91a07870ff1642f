"""Reads and checks an ONNX model, and takes its weights out of it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.inliner
from google.protobuf import message
from onnx import external_data_helper, helper, numpy_helper

from npu_bridge.base.messages import brief, must_be, show
from npu_bridge.models.model import ModelFormatError
from npu_bridge.models.onnx.node import Array

OPSETS = range(9, 19)
#: The graph of an ``.om`` is one protobuf message.
MOST_BYTES = 2**31 - 2**24
_MOST_NODES = 200_000
#: Smaller initializers stay in the graph too, where shape inference may need their values.
_LARGE = 256
_DAMAGE = (onnx.checker.ValidationError, ValueError, TypeError, KeyError, OSError, OverflowError)


class OnnxSource(NamedTuple):
    #: Its large initializers have become inputs.
    model: onnx.ModelProto
    #: The values of all initializers.
    weights: dict[str, Array]
    opset: int

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        return [value for value in self.model.graph.input if value.name not in self.weights]


def parse(data: bytes, what: str) -> onnx.ModelProto:
    with contextlib.suppress(message.DecodeError):
        model = onnx.load_model_from_string(data)
        if model.ir_version and model.HasField("graph"):
            return model
    raise ModelFormatError(f"{what} is no ONNX model, or is damaged or cut short.")


def unpack(model: onnx.ModelProto, folder: Path | None, what: str) -> OnnxSource:
    """Check `model`, whose external weights lie in `folder`. It is of no use afterwards."""
    opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)
    if opset is None or opset not in OPSETS:
        rule = f"from {OPSETS[0]} to {OPSETS[-1]}. Export it again with such an opset_version"
        raise ModelFormatError(must_be(f"{what}: its opset", rule, opset))
    if len(model.graph.node) > _MOST_NODES:
        raise ModelFormatError(f"{what} is past the limit of {_MOST_NODES:,} nodes.")
    try:
        _load_external_data(list(_tensors(model.graph)), folder, what)
        weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        light = _without_weights(model, weights)
        onnx.checker.check_model(_checkable(light))
    except ModelFormatError:
        raise
    except _DAMAGE as error:
        cause = brief(" ".join(str(error).split()))
        raise ModelFormatError(f"{what} is no valid ONNX model: {cause}") from None
    return OnnxSource(light, weights, opset)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in all_nodes(graph):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        yield from (each for inner in subgraphs(node) for each in inner.initializer)


def _load_external_data(tensors: list[onnx.TensorProto], folder: Path | None, what: str) -> None:
    external = list(filter(external_data_helper.uses_external_data, tensors))
    if external and folder is None:
        raise ModelFormatError(f"{what} has weights in other files, so load it from its own file.")
    base, total = Path(os.path.realpath(folder or "")), 0
    for tensor in external:
        info = external_data_helper.ExternalDataInfo(tensor)
        file = Path(os.path.realpath(base / info.location))
        if not file.is_relative_to(base) or not file.is_file():
            rule = "a file inside the model's own folder"
            name = f"{what}: the weights of {show(tensor.name)}"
            raise ModelFormatError(must_be(name, f"in {rule}", info.location))
        total += info.length or file.stat().st_size
    if total > MOST_BYTES:
        raise ModelFormatError(f"{what} has {total:,} bytes of weights, past the limit of 2 GiB.")
    for tensor in external:
        external_data_helper.load_external_data_for_tensor(tensor, str(base))
        tensor.data_location = tensor.DEFAULT  # Older releases of onnx leave this to the caller.
        del tensor.external_data[:]


def _without_weights(model: onnx.ModelProto, weights: dict[str, Array]) -> onnx.ModelProto:
    """Copy `model`, since protobuf frees a message's memory only as a whole."""
    graph = model.graph
    if graph.sparse_initializer:
        raise ValueError("it has sparse initializers")
    inputs = [value for value in graph.input if value.name not in weights]
    inputs += (
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer
    )
    small = [tensor for tensor in graph.initializer if weights[tensor.name].size < _LARGE]
    light = helper.make_graph(graph.node, graph.name or "model", inputs, graph.output, small)
    copy = helper.make_model(light, opset_imports=model.opset_import, functions=model.functions)
    return onnx.inliner.inline_local_functions(copy) if model.functions else copy


def _checkable(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give a copy without what the importer reports better: unknown ops, and open ranks."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.opset_import.append(helper.make_opsetid("unknown", 1))
    for node in all_nodes(copy.graph):
        # The checker refuses the GroupNormalization of opset 18, which a later one has replaced.
        if not onnx.defs.has(node.op_type, node.domain) or node.op_type == "GroupNormalization":
            node.domain = "unknown"
    for value in (*copy.graph.input, *copy.graph.output):
        if value.type.WhichOneof("value") in (None, "tensor_type"):
            value.type.tensor_type.elem_type = value.type.tensor_type.elem_type or 1
            value.type.tensor_type.shape.SetInParent()
    return copy
