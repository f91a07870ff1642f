"""A device graph analyses a traced function too, with no backend."""

import tensorflow as tf

import npu_bridge.estimator  # noqa: F401  It turns the record of gradients on.
from npu_bridge.engine.memory.sizes import variable_sizes
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.pipeline import PassSettings
from npu_bridge.engine.planning.device_graph import CapturedVariable, DeviceGraph, Inputs
from npu_bridge.graph.roles import Role
from npu_bridge.options import Options


def test_a_front_end_declares_a_functions_captured_variables(graph):
    kernel, bias = (tf.Variable(tf.ones(shape), use_resource=True) for shape in ([4, 2], [2]))
    count = tf.Variable(0.0, trainable=False, use_resource=True)

    def step(x):
        with tf.GradientTape() as tape:
            y = tf.nn.bias_add(tf.matmul(x, kernel, name="product"), bias, name="biased")
        return tape.gradient(y, kernel), tf.multiply(count, 1.0001, name="counted")

    traced = tf.function(step).get_concrete_function(tf.TensorSpec([3, 4])).graph
    inside = {outer.ref(): inner.op.name for outer, inner in traced.captures}
    specs = {
        inside[v.handle.ref()]: CapturedVariable(tf.TensorSpec(v.shape), v.name)
        for v in (kernel, bias, count)
    }
    declared = Inputs({inside[count.handle.ref()]}, specs)
    settings = PassSettings(policy_for(Options(precision_mode="allow_mix_precision")))
    known = DeviceGraph(traced, settings, lambda graph: declared)
    known.catch_up()

    assert sorted(variable_sizes(known.inlined.nodes.values()).values()) == [4, 8, 32]
    assert known.precision.analysis.lowering("biased") is not None
    assert Role.LIVE not in known.roles["counted"]
    products = [name for name, node in known.inlined.nodes.items() if node.op == "MatMul"]
    assert {known.roles.gradients.forward_of(name) for name in products} == {None, "product"}
