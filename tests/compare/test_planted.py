"""Seeded models with one fault at a random place, and their twins without."""

import json
import os
import random

import pytest
import tensorflow as tf

from npu_bridge.compare.accuracy.mixlist import AdviceTarget
from npu_bridge.compare.comparison import compare
from npu_bridge.npu_init import npu_unary_ops
from tests.support import ENCLOSURES, mostly_long

MIXED = "allow_mix_precision"
#: Each gives back about what it takes, and goes wrong in float16 if `size` is 1 and not if it is 0.
FAULTS = {
    "overflow": (
        lambda x, size: x * (2 + 998 * size) * (2 + 998 * size) / (2 + 998 * size) ** 2,
        lambda x, size: x * tf.sqrt(tf.square(x * (1 + 1999 * size)) + 1) / (1 + 1999 * size),
    ),
    "underflow": (
        lambda x, size: (
            x * 0.5 ** (14 * size) * 0.5 ** (14 * size) * 2.0 ** (14 * size) * 2.0 ** (14 * size)
        ),
        lambda x, size: x * (0.5 * 1e-8**size) * (2 * 1e8**size),
    ),
    "cancellation": (
        lambda x, size: x + 4096.0**size - 4096.0**size,
        lambda x, size: (y := x + 1000.0**size) - tf.reduce_mean(y),
    ),
}


def normalized(x):
    mean, variance = tf.nn.moments(x, [1], keep_dims=True)
    return (x - mean) * tf.rsqrt(variance + 1e-5)


def attention(x):
    keys, mask = tf.layers.dense(x, 8), 1 - tf.matrix_band_part(tf.ones([16, 16]), -1, 0)
    scores = tf.matmul(tf.layers.dense(x, 8), keys, transpose_b=True) / 3 + mask * -1e9
    return x + tf.matmul(tf.nn.softmax(scores), x)


def convolution(x):
    image = tf.layers.conv2d(tf.reshape(x, [16, 4, -1, 1]), 4, 2, padding="same")
    image = tf.nn.relu(tf.layers.batch_normalization(image, training=True))
    return tf.layers.flatten(tf.layers.max_pooling2d(image, 2, 2, "same"))


LAYERS = (
    *(tf.tanh, tf.nn.relu, npu_unary_ops.gelu, normalized, attention, convolution),
    lambda x: tf.layers.batch_normalization(x, training=True),
    lambda x: tf.nn.dropout(x, rate=0.2),
)


def draw(seed, size):
    rng = random.Random(seed)
    cause = list(FAULTS)[seed % 3]
    layers = rng.choices(LAYERS, k=rng.randint(2, 4))
    fault, place = rng.choice(FAULTS[cause]), rng.randrange(len(layers))
    optimizer = rng.choice([None, tf.train.GradientDescentOptimizer, tf.train.AdamOptimizer])

    def build(x):
        for index, layer in enumerate(layers):
            x = tf.layers.dense(x, 16)
            if index == place:
                with tf.name_scope("planted"):
                    x = fault(x, size)
            x = layer(x)
        loss = tf.losses.sparse_softmax_cross_entropy([0, 1, 2, 3] * 4, tf.layers.dense(x, 4))
        return [loss, optimizer(0.01).minimize(loss)] if optimizer else loss

    options = {
        "steps": rng.choice([1, 1, 2]),
        "seed": seed,
        "dump_mode": rng.choice(["output", "output", "all"]),
    }
    return cause, build, options


@pytest.mark.parametrize("seed", mostly_long(range(int(os.environ.get("COMPARE_SEEDS", 20))), 2))
def test_the_planted_scope_is_blamed_and_nothing_in_the_twin(dump, seed):
    cause, build, options = draw(seed, 1)
    report = compare(dump(build, **options), dump(build, MIXED, **options))
    assert report.culprits[0].culprit.cause.value == cause
    assert [each.node.op for each in report.culprits if "planted/" not in each.node.op] == []

    _, build, options = draw(seed, 0)
    assert compare(dump(build, **options), dump(build, MIXED, **options)).culprits == []


def with_fault(fault, enclose=lambda layer, x: layer(x)):
    def layer(x):
        x = tf.matmul(x, tf.eye(8))
        with tf.name_scope("planted"):
            return fault(x, 1)

    return lambda x: tf.layers.dense(tf.tanh(enclose(layer, tf.layers.dense(x, 8))), 4)


@pytest.mark.parametrize("fault", [fault for faults in FAULTS.values() for fault in faults])
def test_the_suggested_file_mends_it(dump, tmp_path, fault):
    build, path = with_fault(fault), tmp_path / "list.json"
    reference = dump(build)
    path.write_text(json.dumps(compare(reference, dump(build, MIXED)).mixlist))
    report = compare(reference, dump(build, MIXED, modify_mixlist=path))
    assert report.culprits == []
    assert list(report.sessions[0].ops.values())[-1].difference.error < 5e-3


@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_a_fault_is_found_inside_control_flow(dump, enclosure):
    build = with_fault(FAULTS["cancellation"][0], ENCLOSURES[enclosure])
    (found,) = compare(dump(build), dump(build, MIXED)).culprits
    assert (found.node.type, "planted" in found.node.op) == ("Sub", True)


def test_in_a_loop_the_op_that_errs_first_is_blamed(dump):
    def body(i, x):
        x = tf.tanh(tf.matmul(x, tf.eye(8)))
        offset = tf.cast(i, tf.float32) * 2048
        return i + 1, tf.subtract(x + offset, offset, "planted")

    def build(x):
        return tf.while_loop(lambda i, _: i < 4, body, (0, x))[1]

    (found,) = compare(dump(build), dump(build, MIXED)).culprits
    assert found.node.op == "while/planted"


@pytest.mark.parametrize(("scale", "cause"), [(1e-7, "underflow"), (1e9, "overflow")])
def test_a_gradient_can_be_the_culprit(dump, scale, cause):
    def build(x):
        loss = tf.reduce_mean(tf.layers.dense(tf.layers.dense(x, 8, tf.tanh), 4)) * scale
        return tf.train.GradientDescentOptimizer(1e-12).minimize(loss)

    found = compare(dump(build), dump(build, MIXED)).culprits[0]
    assert (found.node.phase, found.culprit.cause.value) == ("backward", cause)
    assert "loss" in found.culprit.remedy(AdviceTarget())


def test_bfloat16_has_a_wider_limit(dump):
    _, build, options = draw(1, 0)
    assert not compare(dump(build, **options), dump(build, f"{MIXED}_bf16", **options)).culprits
