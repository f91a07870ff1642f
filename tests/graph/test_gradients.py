"""What an op is follows from where it was made, and only for old imports from its name."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.compat.gradient_records import GRADIENT_TAG
from npu_bridge.estimator.npu.npu_scope import keep_dtype_scope
from tests.support import ENCLOSURES, device_session

pytestmark = pytest.mark.usefixtures("graph")
LARGE = np.full([2, 2], 1e5)
AWKWARD = ["gradients", "a/gradients_2", "gradient_tape", "x_grad", "gradients/x_grad"]


def by_gradients(forward, weight):
    return tf.gradients(forward(), weight)[0]


def by_named_gradients(forward, weight):
    return tf.gradients(forward(), weight, name="backward")[0]


def by_tape(forward, weight):
    with tf.GradientTape() as tape:
        y = forward()
    return tape.gradient(y, weight)


def by_tape_in_function(forward, weight):
    return tf.function(lambda: by_tape(forward, weight), autograph=False)()


def build(differentiate, is_kept, enclosure=lambda layer, x: layer(x)):
    """The gradient is 2e5, or 65504 if it is lowered."""
    x = tf.placeholder(tf.float32, [2, 2], "x")
    weight = tf.Variable(np.ones([2, 2], "f"), use_resource=True)

    def layer(x):
        with keep_dtype_scope() if is_kept else contextlib.nullcontext():
            return tf.matmul(x, weight)

    return tf.identity(differentiate(lambda: enclosure(layer, x), weight), "result")


def result(scope=""):
    with device_session(precision_mode="allow_mix_precision") as session:
        session.run([op for op in session.graph.get_operations() if op.type == "AssignVariableOp"])
        return session.run(f"{scope}result:0", {f"{scope}x:0": LARGE})[0, 0]


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("place", [None, "function", "cond v2", "loop v2"])
@pytest.mark.parametrize("way", [by_gradients, by_named_gradients, by_tape, by_tape_in_function])
def test_a_gradient_keeps_its_type_with_its_forward_op(way, place, is_kept):
    build(way, is_kept, *[ENCLOSURES[place]] if place else ())
    assert result() == (2e5 if is_kept else 65504)


@pytest.mark.parametrize("way", [by_gradients, by_tape])
@pytest.mark.parametrize("is_kept", [False, True])
def test_the_record_survives_an_import_beside_equal_names(way, is_kept):
    with tf.Graph().as_default() as exported:
        build(way, is_kept)
    build(way, not is_kept)
    tf.import_graph_def(exported.as_graph_def(), name="a/b")
    assert result("a/b/") == (2e5 if is_kept else 65504)


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_import_without_the_record_goes_by_names(is_kept):
    with tf.Graph().as_default() as exported:
        build(by_gradients, is_kept)
    old = exported.as_graph_def()
    for node in old.node:
        node.attr.pop(GRADIENT_TAG, None)
    tf.import_graph_def(old)
    assert result("import/") == (2e5 if is_kept else 65504)


@pytest.mark.parametrize("scope", AWKWARD)
def test_a_forward_scope_may_have_any_name(scope):
    x = tf.placeholder(tf.float32, [2, 2], "x")
    with tf.name_scope(scope):
        hidden = tf.matmul(x, tf.eye(2) * 1e-3)
    tf.identity(tf.tanh(hidden * 1e-4), "result")
    value = result()
    assert value == np.float16(value)


def test_gradients_may_be_taken_outside_their_graph():
    with tf.Graph().as_default() as other:
        x = tf.placeholder(tf.float32)
        y = tf.square(x)
    (gradient,) = tf.gradients(y, x)
    assert gradient.graph is other
    assert gradient.op.get_attr(GRADIENT_TAG).endswith(b":Square")
