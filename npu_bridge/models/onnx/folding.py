"""Computes the nodes whose results are known before the model runs."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from npu_bridge.models.onnx.node import Array
from npu_bridge.models.onnx.source import subgraphs

#: Stands for an open size in the value of a shape. It survives a cast to int32.
OPEN_SIZE = -(2**31) + 12345
#: These can take such a value as their data, since they only move its elements.
MOVES_SIZES = ("Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")
#: The evaluator gives these ops another meaning than they have before this opset.
_RIGHT_SINCE = {
    "BatchNormalization": 14,
    "Hardmax": 13,
    "LogSoftmax": 13,
    "Resize": 11,
    "RoiAlign": 16,
    "Softmax": 13,
}
#: A result that is larger than this, and than the inputs, is better computed than stored.
_MOST_ELEMENTS = 2**22
_SMALL = 256


def fold(node: onnx.NodeProto, opset: int, inputs: Mapping[str, Array]) -> list[Array] | None:
    """Give the outputs of `node` for these inputs, or None if it is to stay in the graph."""
    if node.op_type == "Identity":
        return [inputs[node.input[0]]]
    if node.op_type.startswith(_RANDOM) or subgraphs(node):
        return None
    if opset < _RIGHT_SINCE.get(node.op_type, 0):
        return None
    if node.op_type.startswith("Reduce") and inputs[node.input[0]].dtype == np.float16:
        return None  # Before onnx 1.24 the evaluator sums them in float16.
    # What the evaluator cannot compute is left to the op's own function, and to its errors.
    with contextlib.suppress(Exception), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        types = _output_types(node, opset, inputs)
        sizes = (math.prod(dim.dim_value for dim in each.shape.dim) for each in types)
        limit = max(_MOST_ELEMENTS, sum(array.size for array in inputs.values()))
        if node.op_type == "Constant" or max(sizes) <= limit:
            arrays = zip(_evaluated(node, opset, inputs), types, strict=True)
            return [_checked(array, inferred) for array, inferred in arrays]
    return None


def _evaluated(node: onnx.NodeProto, opset: int, inputs: Mapping[str, Array]) -> Any:
    # Given a bare node, the evaluator would take it for one of the newest opset.
    ends = [[onnx.ValueInfoProto(name=name) for name in names] for names in (inputs, node.output)]
    graph = helper.make_graph([node], "node", ends[0], ends[1])
    return ReferenceEvaluator(graph, opsets={"": opset}).run(None, dict(inputs))


def _checked(result: Array, inferred: onnx.TypeProto.Tensor) -> Array:
    """Give a result in its inferred type. One of another shape is the evaluator's mistake."""
    array = np.asarray(result, helper.tensor_dtype_to_np_dtype(inferred.elem_type))
    if inferred.HasField("shape"):
        for dim, size in zip(inferred.shape.dim, array.shape, strict=True):
            if dim.HasField("dim_value") and dim.dim_value != size:
                raise ValueError(array.shape)
    return array


def _output_types(
    node: onnx.NodeProto, opset: int, inputs: Mapping[str, Array]
) -> list[onnx.TypeProto.Tensor]:
    given = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    }
    values = {name: numpy_helper.from_array(x) for name, x in inputs.items() if x.size < _SMALL}
    schema = onnx.defs.get_schema(node.op_type, opset)
    found = shape_inference.infer_node_outputs(
        schema, node, given, values, opset_imports=[helper.make_opsetid("", opset)]
    )
    return [found[name].tensor_type for name in node.output]
