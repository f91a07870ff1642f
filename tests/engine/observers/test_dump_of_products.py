"""With a named chip a bias takes a product's unrounded sum. A dump must not make it round."""

import json

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.ops import float_status
from tests.engine.passes.precision.conftest import either_rounder
from tests.support import ENCLOSURES, device_session

__all__ = ["either_rounder"]
pytestmark = pytest.mark.usefixtures("graph")
anywhere = pytest.mark.parametrize("enclosure", [None, *ENCLOSURES])


def layer(x):
    """For ones, the product is too large for float16, and its sum with the bias is not."""
    product = tf.matmul(x, np.full([2, 2], 40960, np.float32))
    return product, tf.nn.bias_add(product, [-32768.0] * 2)


def dumped(folder, fetch, feeds):
    """Give the result, the flag, and the products' and biases' tensors in each kind of dump."""
    runtime.configure(soc="Ascend910")
    flag = float_status.npu_get_float_status_v2()
    options = {"enable_dump": True, "enable_dump_debug": True, "dump_mode": "all"}
    with device_session(precision_mode="force_fp16", dump_path=folder, **options) as session:
        result, overflowed = session.run(fetch, feeds), session.run(flag).any()
    found = {"dump": [], "overflow": []}
    for kind, tensors in found.items():
        for index in folder.glob(f"*{kind}*/step_0/index.json"):
            rows = json.loads(index.read_text())["tensors"]
            tensors += (
                (row["type"], row["side"], row["max"])
                for row in rows
                if row["type"] in ("MatMul", "Conv2D", "BiasAdd") and row["position"] == 0
            )
    return result[0, 0], overflowed, sorted(found["dump"]), sorted(found["overflow"])


def enclosed(enclosure, function, values):
    x = tf.placeholder(tf.float32, [1, 2])
    return ENCLOSURES[enclosure](function, x) if enclosure else function(x), {x: [values]}


TENSORS = [
    ("BiasAdd", "input", 65504),
    ("BiasAdd", "output", 49152),
    ("MatMul", "input", 1),
    ("MatMul", "output", 65504),
]


@anywhere
def test_a_product_that_only_a_bias_reads_does_not_overflow(enclosure, either_rounder, tmp_path):
    step = enclosed(enclosure, lambda x: layer(x)[1], [1, 1])
    assert dumped(tmp_path, *step) == (49152, False, TENSORS, [])


@anywhere
def test_one_that_another_op_reads_too_overflows_and_is_listed_once(enclosure, tmp_path):
    step = enclosed(enclosure, lambda x: tf.minimum(*layer(x)), [1, 1])
    *results, overflows = dumped(tmp_path, *step)
    assert results == [49152, True, TENSORS]
    assert overflows == [*TENSORS[2:], ("MatMul", "unrounded", 81920)]


@anywhere
def test_an_input_that_is_too_large_is_reported_at_the_product(enclosure, tmp_path):
    step = enclosed(enclosure, lambda x: layer(x)[1], [1e5, -1e5])
    result, overflowed, _, overflows = dumped(tmp_path, *step)
    assert (result, overflowed) == (-32768, True)
    assert overflows == [("MatMul", "input", 1e5), ("MatMul", "output", 0)]


@anywhere
def test_a_convolution_between_transposes_is_dumped(enclosure, tmp_path):
    def channels_first(x):
        kernel = np.full([1, 1, 2, 2], 40960, np.float32)
        product = tf.nn.conv2d(tf.reshape(x, [1, 2, 1, 1]), kernel, 1, "SAME", data_format="NCHW")
        return tf.reshape(tf.nn.bias_add(product, [-32768.0] * 2, "NCHW"), [1, 2])

    step = enclosed(enclosure, channels_first, [1, 1])
    tensors = [(op.replace("MatMul", "Conv2D"), *rest) for op, *rest in TENSORS]
    assert dumped(tmp_path, *step) == (49152, False, tensors, [])


def test_a_fed_product_is_the_input_of_its_bias(tmp_path):
    product, total = layer(tf.placeholder(tf.float32, [1, 2]))
    tensors = [("BiasAdd", "input", 40960), ("BiasAdd", "output", 8192)]
    assert dumped(tmp_path, total, {product: [[40960, 0]]}) == (8192, False, tensors, [])
