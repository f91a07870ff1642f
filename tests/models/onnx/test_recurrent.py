"""Recurrent layers with random attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.models.onnx import oracle
from tests.models.onnx.layer_cases import check, floats, ints, one_node, pick


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("op_type", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layer(op_type, gates, seed):
    rng = np.random.default_rng([gates, seed])
    direction = ["forward", "reverse", "bidirectional"][seed % 3]
    ways, states, units = 1 + seed % 3 // 2, 1 + gates // 4, 4
    optional = [
        floats(rng, ways, 2 * gates * units),
        np.int32([5, *ints(rng, 1, 4, 2)]),
        *floats(rng, states, ways, 3, units),
        *floats(rng, states - 1, ways, 3 * units),
    ]
    weights = [floats(rng, ways, gates * units, size) / 2 for size in (2, units)]
    inputs = [floats(rng, 5, 3, 2), *weights, *(pick(rng, None, x, x) for x in optional)]
    attributes = {"direction": direction, "hidden_size": units, "outputs": 1 + states}
    attributes |= pick(rng, {}, {"clip": 0.8})
    if op_type == "RNN":
        attributes["activations"] = [pick(rng, "Relu", "Tanh") for _ in range(ways)]
    else:
        attributes["input_forget" if op_type == "LSTM" else "linear_before_reset"] = seed % 2
    check(op_type, inputs, fed=pick(rng, 1, 3), **attributes)


def test_the_batch_may_come_first():
    rng = np.random.default_rng(0)
    x, first = floats(rng, 5, 3, 2), floats(rng, 2, 3, 4)
    rest = [floats(rng, 2, 12, 2), floats(rng, 2, 12, 4), None, None]
    attributes = {"direction": "bidirectional", "hidden_size": 4, "outputs": 2}
    every, last = oracle.on_onnx_runtime(*one_node("GRU", [x, *rest, first], **attributes))
    expected = [every.transpose(2, 0, 1, 3), last.swapaxes(0, 1)]
    inputs = [x.swapaxes(0, 1), *rest, first.swapaxes(0, 1)]
    check("GRU", inputs, expected=expected, layout=1, **attributes)
