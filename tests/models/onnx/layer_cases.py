"""Compares one node with ONNX Runtime, with fixed sizes and with open ones."""

import copy

import numpy as np
import tensorflow.compat.v1 as tf
from onnx import helper

from npu_bridge.models.onnx import importer, source
from tests.models.onnx import oracle


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def ints(rng, low, high, count=None):
    """Draw from `low` to `high`, both included."""
    return rng.integers(low, high + 1, count).tolist()


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def one_node(op_type, inputs, fed=1, outputs=1, opset=18, **attributes):
    """Give a model and its feeds, which are the first `fed` inputs. None leaves an input out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    pairs = [(name, np.asarray(x)) for name, x in zip(names, inputs, strict=True) if name]
    ends = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op_type, names, ends, **attributes)
    return oracle.model_of([node], dict(pairs[:fed]), ends, pairs[fed:], opset), dict(pairs[:fed])


def check(*args, expected=None, tolerance=2e-5, has_fixed_result=True, **kwargs):
    """Check the values, and that a gear's sizes prove the shapes of a model with open ones."""
    model, feeds = one_node(*args, **kwargs)
    expected = oracle.on_onnx_runtime(model, feeds) if expected is None else expected
    note = helper.printable_node(model.graph.node[0]) + str([x.shape for x in feeds.values()])
    for shapes in ({}, {"x0": [None] * feeds["x0"].ndim}):
        read = source.unpack(copy.deepcopy(model), None, "The model")
        outputs = [value.name for value in model.graph.output]
        frozen, tensors = importer.import_model(read, shapes, outputs, "The model")
        first = next(node for node in frozen.node if f"{node.name}:0" == tensors["x0"])
        first.attr["shape"].shape.CopyFrom(tf.TensorShape(feeds["x0"].shape).as_proto())
        with tf.Graph().as_default(), tf.Session() as session:
            ends = tf.import_graph_def(frozen, None, [tensors[y] for y in outputs], name="")
            results = session.run(ends, {tensors[x]: feeds[x] for x in feeds})
        for end, result, wanted in zip(ends, results, expected, strict=True):
            np.testing.assert_allclose(
                result, wanted, tolerance, tolerance, err_msg=note, strict=True
            )
            assert not has_fixed_result or end.shape.as_list() == list(wanted.shape), note
