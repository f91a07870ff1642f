"""Computes the nodes whose results are known before the model runs."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Mapping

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
#: A result that is larger than this, and than the inputs, is better computed than stored.
_MOST_ELEMENTS = 2**22
_SMALL = 256


def fold(node: onnx.NodeProto, opset: int, inputs: Mapping[str, Array]) -> list[Array] | None:
    """Give the outputs of `node` for these inputs, or None if it is to stay in the graph."""
    if node.op_type == "Identity":
        return [inputs[node.input[0]]]
    if node.op_type.startswith(_RANDOM) or subgraphs(node):
        return None
    # What the evaluator cannot compute is left to the op's own function, and to its errors.
    with contextlib.suppress(Exception), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        types = _output_types(node, opset, inputs)
        sizes = (math.prod(dim.dim_value for dim in each.shape.dim) for each in types)
        limit = max(_MOST_ELEMENTS, sum(array.size for array in inputs.values()))
        if node.op_type == "Constant" or max(sizes) <= limit:
            results = ReferenceEvaluator(node, opsets={"": opset}).run(None, dict(inputs))
            dtypes = (helper.tensor_dtype_to_np_dtype(each.elem_type) for each in types)
            return [np.asarray(*pair) for pair in zip(results, dtypes, strict=True)]
    return None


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
