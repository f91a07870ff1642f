"""Each test runs a graph as it was built and with the kernel swapped in, and compares them."""

import copy

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.ops.support import TYPES, assert_same, each_kind, fuse, fused, needs_native, using

pytestmark = needs_native


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def make_weights(resource, dtypes=(tf.float32,), sizes=(70_001, 0, 3, 40_000)):
    rng = np.random.default_rng(0)
    return [
        tf.Variable(rng.standard_normal(size), dtype=dtype, use_resource=resource, name=f"w{size}")
        for dtype in dtypes
        for size in sizes
    ]


def apply(optimizer, weights):
    return optimizer.apply_gradients((w.read_value() - 1, w) for w in weights)


def run(graph, train, names, prefix=""):
    """The variables after three runs of `train`, and the types of the ops that ran."""
    trace, ran = tf.RunMetadata(), set()
    with tf.Session(graph=graph) as session:
        session.run(prefix + "init")
        for _ in range(3):
            options = tf.RunOptions(trace_level="FULL_TRACE")
            session.run(prefix + train.name, options=options, run_metadata=trace)
            for device in trace.step_stats.dev_stats:
                ran |= {n.timeline_label.split(" = ")[-1].split("(")[0] for n in device.node_stats}
        return session.run({key: prefix + name for key, name in names.items()}), ran


def compare(train, prefix=""):
    """Require equal variables from both forms, and return them by name."""
    names = {var.op.name: var.read_value().name for var in tf.global_variables()}
    tf.global_variables_initializer()
    graph = tf.get_default_graph()
    expected, ran = run(graph, train, names)
    assert "Sqrt" in ran
    assert not any("AdamW" in op.type for op in graph.get_operations())
    if prefix:
        exported = tf.train.export_meta_graph(strip_default_attrs=True).SerializeToString()
        with tf.Graph().as_default() as graph:
            tf.train.import_meta_graph(
                tf.MetaGraphDef.FromString(exported), import_scope=prefix.rstrip("/")
            )
    actual, ran = run(fused(graph), train, names, prefix)
    assert any("AdamW" in op_type for op_type in ran)
    assert "Sqrt" not in ran
    for name in names:
        assert_same(actual[name], expected[name])
    return actual


@each_kind
@pytest.mark.parametrize("maximize", [False, True])
def test_one_kernel_per_type(graph, resource, maximize):
    optimizer = NPUAdamWOptimizer(0.1, 0.1, exclude_from_weight_decay=["w4"], maximize=maximize)
    assert compare(apply(optimizer, make_weights(resource, TYPES)))["adam_step"] == 3
    assert sum("AdamW" in op.type for op in fused(graph).get_operations()) == len(TYPES)


def test_both_kinds_of_variable_in_one_call():
    compare(apply(NPUAdamWOptimizer(), make_weights(False) + make_weights(True)))


@each_kind
def test_export_and_import_under_a_prefix(resource):
    compare(apply(NPUAdamWOptimizer(), make_weights(resource)), prefix="copy/")


@each_kind
def test_a_cond_that_skips_the_update_does_not_count_it(resource):
    weights, optimizer = make_weights(resource), NPUAdamWOptimizer()
    calls = tf.Variable(0).assign_add(1)
    train = tf.cond(tf.not_equal(calls, 2), lambda: apply(optimizer, weights), tf.no_op)
    assert compare(train, prefix="copy/")["adam_step"] == 2


@each_kind
@pytest.mark.parametrize("constant_gradient", [False, True])
def test_while_loop(resource, constant_gradient):
    weights, optimizer = make_weights(resource), NPUAdamWOptimizer()
    outside = [(tf.ones(w.shape), w) for w in weights]

    def body(i):
        done = (
            optimizer.apply_gradients(outside) if constant_gradient else apply(optimizer, weights)
        )
        with tf.control_dependencies([done]):
            return i + 1

    assert compare(tf.while_loop(lambda i: i < 4, body, [0]), "copy/")["adam_step"] == 12


@each_kind
def test_two_calls_in_a_row(resource):
    weights, optimizer = make_weights(resource), NPUAdamWOptimizer()
    with tf.control_dependencies([apply(optimizer, weights)]):
        train = apply(optimizer, weights)
    assert compare(train)["adam_step"] == 6


@each_kind
def test_the_kernel_waits_for_control_inputs(graph, resource):
    (weight,) = make_weights(resource, sizes=[3])
    grad, rate = tf.ones(3), tf.constant(0.1)
    with tf.control_dependencies([tf.Assert(tf.placeholder_with_default(False, []), ["no"])]):
        train = NPUAdamWOptimizer(rate).apply_gradients([(grad, weight)])
    read, init = weight.read_value(), tf.global_variables_initializer()
    with tf.Session(graph=fused(graph)) as session:
        session.run(init.name)
        before = session.run(read.name)
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(train.name)
        assert_same(session.run(read.name), before)


def test_only_the_end_of_the_update_changes_and_no_argument_does(graph):
    weights = make_weights(False, sizes=[3])
    apply(NPUAdamWOptimizer(), weights)
    nodes = {node.name: node for node in graph.as_graph_def().node}
    before = copy.deepcopy(nodes)
    result = fuse(graph, nodes.values())
    assert [node.name for node in result] == list(nodes)
    assert [node.op for node in result if node != before[node.name]] == ["NpuApplyAdamW"]
    assert nodes == before


def test_an_update_with_a_broken_mark_stays_in_standard_ops(graph):
    apply(NPUAdamWOptimizer(), make_weights(False, sizes=[3]))
    nodes = {node.name: node for node in graph.as_graph_def().node}
    part = next(node for node in nodes.values() if "_npu_adamw_input" in node.attr)
    del part.attr["_npu_adamw_input"]
    assert fuse(graph, nodes.values()) == list(nodes.values())


def test_without_the_library_nothing_changes(graph, warnings_logged):
    weights = make_weights(False, TYPES, sizes=[3])
    with using("standard"):
        fused(graph)
        assert not warnings_logged
        apply(NPUAdamWOptimizer(), weights)
        nodes = {node.name: node for node in graph.as_graph_def().node}
        assert fuse(graph, nodes.values()) == list(nodes.values())
    assert len(warnings_logged) == 1
