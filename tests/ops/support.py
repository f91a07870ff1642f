"""The float64 reference for AdamW, and ways to run the code under test."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes import kernels
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.functions import Library
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.roles import Roles
from npu_bridge.graph.schema import Schema
from npu_bridge.ops import native

TYPES = [tf.float32, tf.float16, tf.bfloat16]
SETTINGS = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01}

needs_native = pytest.mark.skipif(not native.available(), reason="the native kernels are missing")
each_type = pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: dtype.name)
each_kind = pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
each_backend = pytest.mark.parametrize("backend", [*native.variants(), "standard"])


def reference(var, grad, m, v, lr, beta1, beta2, weight_decay, epsilon=1e-8, step=1):
    """The new var, m and v in float64."""
    var, grad, m, v = (np.asarray(x, np.float64) for x in (var, grad, m, v))
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    update = (m / (1 - beta1**step)) / (np.sqrt(v / (1 - beta2**step)) + epsilon)
    return var - lr * (update + weight_decay * var), m, v


def random_operands(shape, dtype=tf.float32, seed=0):
    rng = np.random.default_rng(seed)
    var, grad, m, v = rng.standard_normal((4, *shape))
    return [np.asarray(x).astype(dtype.as_numpy_dtype) for x in (var, grad, m / 10, v * v / 10)]


def assert_same(actual, expected):
    """Equal in type, shape and every value. A NaN equals a NaN."""
    # NumPy cannot read a bfloat16 scalar straight from a tensor.
    actual, expected = (np.asarray(x.numpy() if tf.is_tensor(x) else x) for x in (actual, expected))
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(
        actual.astype(np.float64), expected.astype(np.float64), strict=True
    )


@contextlib.contextmanager
def using(backend):
    """Run on one CPU variant or, for "standard", as if the library had not been built."""
    if backend == "standard":
        with mock.patch.object(native, "_load", lambda: "switched off by a test"):
            yield
        return
    before = native.variant()
    native.set_variant(backend)
    try:
        yield
    finally:
        native.set_variant(before)


def fuse(graph, nodes):
    """What the pass that swaps kernels in makes of the nodes of `graph`."""
    schema = Schema(graph)
    roles = Roles(InlinedGraph(Library(schema), schema), lambda variable: True)
    roles.extend(roles.inlined.extend(nodes))
    return [new for node in nodes for new in kernels.fused_update(node, Scope(roles))]


def fused(graph):
    """A copy of `graph` with the kernels swapped in."""
    graph_def = tf.GraphDef(node=fuse(graph, graph.as_graph_def().node))
    with tf.Graph().as_default() as copy:
        tf.import_graph_def(graph_def, name="")
    return copy
