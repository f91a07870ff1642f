"""No optimizer changes a weight while the step's gradient may still be reading it."""

import pytest
import tensorflow as tf
from tensorflow.contrib import opt

from npu_bridge.ops.adamw import apply_adam_w
from npu_bridge.ops.updates import adam_lamb
from npu_bridge.optimizers.adamw import NPUAdamWOptimizer

WRITES = ("Assign", "Apply", "Scatter")
OPTIMIZERS = {
    "adamw": lambda: opt.AdamWOptimizer(0.1),
    "momentumw": lambda: opt.MomentumWOptimizer(0.1, 0.05, 0.5),
    "extended": lambda: opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(0.1, 1.0),
    "lars": lambda: opt.LARSOptimizer(0.1),
    "lazy_adam": lambda: opt.LazyAdamOptimizer(),
    "nadam": lambda: opt.NadamOptimizer(),
    "moving_average": lambda: opt.MovingAverageOptimizer(opt.MomentumWOptimizer(0.1, 0.05, 0.5)),
    "npu_adamw": NPUAdamWOptimizer,
}
RATES = (0.9, 0.1, 0.99, 0.01)
RULES = {
    "adam": lambda *state: adam_lamb.adam_apply_one_assign(*state, 0.1, *RATES, 1e-6),
    "decay": lambda *state: adam_lamb.adam_apply_one_with_decay_assign(*state, 0.1, *RATES, 0.1, 1),
    "lamb": lambda *state: adam_lamb.lamb_apply_optimizer_assign(*state, *RATES, 1e-6, 1, 1, 0.1),
    "lamb_weight": lambda grad, v, m, w: adam_lamb.lamb_apply_weight_assign(1, 1, 0.1, grad, w),
    "adamw": lambda grad, v, m, w: apply_adam_w(w, grad, m, v, 0.1, 0.9, 0.99, 0.1),
}
each_kind = pytest.mark.parametrize("is_resource", [False, True])


def ancestors(op):
    found, pending = set(), [op]
    while pending:
        op = pending.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - found
        found |= new
        pending += new
    return found


def assert_writes_wait(step, gradient, weight):
    writes = [
        op
        for op in ancestors(tf.group(step))
        if any(word in op.type for word in WRITES) and op.inputs[0].op is weight.op
    ]
    assert writes
    assert [op.name for op in writes if gradient.op not in ancestors(op)] == []


@each_kind
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_waits_for_the_gradient(graph, name, is_sparse, is_resource):
    weight = tf.get_variable("w", [2], use_resource=is_resource)
    values = tf.placeholder(tf.float32, [2])
    gradient = tf.IndexedSlices(values, tf.range(2), tf.constant([2])) if is_sparse else values
    assert_writes_wait(OPTIMIZERS[name]().apply_gradients([(gradient, weight)]), values, weight)


@each_kind
@pytest.mark.parametrize("name", RULES)
def test_an_update_rule_waits_for_the_gradient(graph, name, is_resource):
    v, m, weight = (tf.get_variable(each, [2], use_resource=is_resource) for each in "vmw")
    gradient = tf.placeholder(tf.float32, [2])
    written = m if name == "lamb" else weight
    assert_writes_wait(RULES[name](gradient, v, m, weight), gradient, written)
