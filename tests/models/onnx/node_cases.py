"""ONNX's own node tests, brought to the opsets that we take, and run in several forms."""

import functools
import warnings
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from npu_bridge.models.model import ModelError
from npu_bridge.models.onnx.source import OPSETS
from tests.models.onnx import oracle

#: How a case's inputs reach the node: how many of them are fed, and whether their sizes are open.
#: The others are initializers.
FORMS = {
    "as exported": (1, False),
    "open sizes": (1, True),
    "all fed": (None, False),
    "all fed, open sizes": (None, True),
    "all constant": (0, False),
}
#: Inputs that older opsets have as an attribute of another name.
_OLDER_NAMES = {"constant_value": "value", "K": "k"}
_OLDER_MODES = {("GridSample", b"linear"): b"bilinear", ("GridSample", b"cubic"): b"bicubic"}


class Case(NamedTuple):
    name: str
    node: onnx.NodeProto
    opset: int
    inputs: dict
    expected: list


@functools.cache
def all_cases():
    """Give each test of one node. Those that spell an op out in other ops are left out."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases()
    return [_case(test) for test in tests if "_expanded" not in test.name]


def _case(test):
    graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
    named = {value.name: _array(x) for value, x in zip(graph.input, inputs, strict=True)}
    opset = test.model.opset_import[0].version
    node = graph.node[0] if len(graph.node) == 1 else onnx.NodeProto(op_type="several nodes")
    return Case(test.name.removeprefix("test_"), node, opset, named, list(map(_array, outputs)))


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | float | int) else value


def newest(case):
    """Give the case in the newest opset of ours that can express it, or None."""
    return at_opset(case, OPSETS[-1]) or (case if case.opset in OPSETS and _valid(case) else None)


def older(case):
    """Give the case for each older version of its op, with ONNX Runtime's results."""
    found = {}
    for opset in reversed(OPSETS):
        if onnx.defs.has(case.node.op_type, opset):
            found[onnx.defs.get_schema(case.node.op_type, opset).since_version] = opset
    moved = filter(None, (at_opset(case, opset) for opset in list(found.values())[1:]))
    return list(filter(None, map(on_onnx_runtime, moved)))


def at_opset(case, opset):
    """Give the case in another opset, or None if that cannot express it."""
    op_type = case.node.op_type
    if case.node.domain or not onnx.defs.has(op_type, opset):
        return None
    own, other = (onnx.defs.get_schema(op_type, each) for each in (case.opset, opset))
    node, inputs = helper.make_node(op_type, [], case.node.output), dict(case.inputs)
    for given in case.node.attribute:
        default = own.attributes[given.name].default_value
        is_default = default.type and _value(default) == _value(given)
        if given.name in other.attributes or not is_default:
            node.attribute.append(given)
            if (op_type, given.s) in _OLDER_MODES:
                node.attribute[-1].s = _OLDER_MODES[op_type, given.s]
    for position, name in enumerate(case.node.input):
        formal = own.inputs[min(position, len(own.inputs) - 1)].name
        older = other.attributes.get(_OLDER_NAMES.get(formal, formal))
        if older is None or position < len(other.inputs):
            node.input.append(name)
        elif name and (value := inputs.pop(name)).size:
            is_list = older.type.name.endswith("S")
            value = value.ravel().tolist() if is_list else value.item()
            node.attribute.append(helper.make_attribute(older.name, value))
    moved = case._replace(node=node, opset=opset, inputs=inputs)
    return moved if _valid(moved) else None


def _value(attribute):
    return helper.get_attribute_value(attribute)


def _valid(case):
    if not all(isinstance(x, np.ndarray) for x in (*case.inputs.values(), *case.expected)):
        return False
    model = _model(case, case.inputs)
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, {"": case.opset}
    try:
        if case.node.op_type != "If":  # Alone, its branches lack their outer scope.
            onnx.checker.check_node(case.node, context)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _model(case, feeds):
    weights = {name: x for name, x in case.inputs.items() if name not in feeds}
    outputs = filter(None, case.node.output)
    return oracle.model_of([case.node], feeds, outputs, weights, case.opset)


def on_onnx_runtime(case):
    """Give the case with ONNX Runtime's results as those expected, or None if it has none."""
    try:
        return case._replace(
            expected=oracle.on_onnx_runtime(_model(case, case.inputs), case.inputs)
        )
    except Exception:  # Its errors have no common base.
        return None


def run(case, form):
    """Check the case's results, or give the reason for which it is refused."""
    count, is_open = FORMS[form]
    feeds = dict(list(case.inputs.items())[:count])
    shapes = {name: [None] * x.ndim for name, x in feeds.items() if is_open}
    try:
        results = oracle.imported(_model(case, feeds), feeds, shapes)
    except ModelError as error:
        _, is_refusal, reason = str(error).partition("cannot be imported: ")
        if not is_refusal:
            raise
        return reason.rpartition(", at ")[0]
    for result, expected in zip(results, case.expected, strict=True):
        _compare(np.asarray(result), expected)
    return None


def _compare(result, expected):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuOSU":
        np.testing.assert_array_equal(result, expected)
    else:
        # ONNX's own runner allows 1e-3. Short floats may differ in their last two bits.
        rtol = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 1e-3)
        np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol, atol=1e-5)
