"""The kernel that stands in for TensorFlow's ApplyAdam."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.ops import native
from tests.models import device_session


@pytest.mark.parametrize("variant", native.variants())
@pytest.mark.parametrize("use_resource", [False, True])
def test_it_gives_tensorflows_bits(graph, request, variant, use_resource):
    best = native.variant()
    request.addfinalizer(lambda: native.set_variant(best))
    native.set_variant(variant)
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (7,), (300, 256)]
    variables = [
        tf.Variable(np.float32(rng.normal(size=s)), use_resource=use_resource) for s in shapes
    ]
    grads = [tf.placeholder(tf.float32, shape) for shape in shapes]
    step = tf.train.AdamOptimizer(0.1).apply_gradients(zip(grads, variables, strict=True))
    feeds = [{grad: rng.normal(size=grad.shape) for grad in grads} for _ in range(3)]

    def trained(session):
        trace = tf.RunMetadata()
        session.run(tf.global_variables_initializer())
        for feed in feeds:
            session.run(step, feed, tf.RunOptions(output_partition_graphs=True), trace)
        ops = {node.op for node in trace.partition_graphs[0].node}
        return session.run(tf.global_variables()), any(op.startswith("Npu") for op in ops)

    (ours, is_fused), (stock, _) = trained(device_session()), trained(tf.Session())
    assert is_fused
    for actual, expected in zip(ours, stock, strict=True):
        np.testing.assert_array_equal(actual, expected)
