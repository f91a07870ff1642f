"""Ops of many parts, and with loops, in a converted model: each is rounded at its ends alone."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.models.om.conftest import device, fresh_process, tool
from tests.models.om.test_atc import half, served
from tests.models.onnx.layer_cases import floats, one_node
from tests.models.onnx.oracle import model_of, on_onnx_runtime

__all__ = ["device", "fresh_process", "tool"]
rng = np.random.default_rng(0)
X = floats(rng, 6, 2, 8)
CASES = {
    "LSTM": ([X, *floats(rng, 2, 2, 32, 8) / 3], {"direction": "bidirectional", "hidden_size": 8}),
    "GRU": ([X, *floats(rng, 2, 1, 24, 8) / 3], {"hidden_size": 8}),
    "LayerNormalization": ([X * 1000, *floats(rng, 2, 8)], {}),  # Its squares pass 65,504.
    "Conv": ([X, floats(rng, 4, 1, 3), floats(rng, 4)], {"group": 2}),
}


def converted(tool, model, flags=""):
    onnx.save(model, "m.onnx")
    line = "atc --model=m.onnx --framework=5 --output=m --soc_version=Ascend310P3"
    status, text = tool(f"{line} {flags}")
    assert status == 0, text


@pytest.mark.parametrize("op_type", CASES)
def test_nothing_is_rounded_inside(tool, op_type):
    inputs, attributes = CASES[op_type]
    converted(tool, one_node(op_type, inputs, **attributes)[0])
    (exact,) = on_onnx_runtime(*one_node(op_type, list(map(half, inputs)), **attributes))
    (result,) = served(inputs[0])
    np.testing.assert_allclose(result, exact, rtol=2**-10, atol=1e-6)
    assert np.mean(result == half(exact)) > 0.97  # The others lie at a tie.


def test_a_converted_model_chooses_boxes(tool):
    boxes, scores = np.abs(floats(rng, 1, 20, 4)), floats(rng, 1, 3, 20)
    inputs = [boxes, scores, np.int64([5]), np.float32([0.2])]
    model, feeds = one_node("NonMaxSuppression", inputs)
    converted(tool, model)
    np.testing.assert_array_equal(served(boxes)[0], on_onnx_runtime(model, feeds)[0], strict=True)


def test_scales_that_follow_from_open_sizes_are_not_rounded(tool):
    """Exports to opset 10 divide the wanted sizes by the input's. In float16, 4 / 3 * 3 < 4."""
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Cast", ["shape"], ["sizes"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Div", ["wanted", "sizes"], ["scales"]),
        helper.make_node("Resize", ["x", "scales"], ["y"]),
    ]
    feeds = {"x": half(floats(rng, 1, 1, 3, 3))}
    model = model_of(nodes, feeds, ["y"], {"wanted": np.float32([1, 1, 4, 4])}, opset=10)
    converted(tool, model, "--input_shape=x:1,1,2~9,2~9")
    (expected,) = on_onnx_runtime(model, feeds)
    np.testing.assert_array_equal(served(feeds["x"])[0], expected, strict=True)
