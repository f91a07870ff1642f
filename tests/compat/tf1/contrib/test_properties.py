"""Invariants, and behaviour that has no counterpart to record on 1.15."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.compat.tf1.contrib.learn import mnist
from tests.compat.tf1.contrib.cases.inputs import write_mnist
from tests.compat.tf1.contrib.cases.support import pixels
from tests.compat.tf1.contrib.cases.training import hparams


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default():
        yield


@given(st.integers(), st.floats(allow_nan=False), st.booleans(), st.lists(st.integers()))
def test_hparams_survive_text_and_json(count, rate, on, sizes):
    params = hparams().parse(f"count={count},rate={rate},on={on},sizes={sizes}")
    assert (params.count, params.rate, params.on, params.sizes) == (count, rate, on, sizes)
    params.del_hparam("pair")
    assert params.values().items() <= hparams().parse_json(params.to_json()).values().items()


@given(st.integers(1, 9), st.integers(1, 9))
def test_every_epoch_serves_each_example_once_with_its_label(extra, batch_size):
    count = batch_size + extra
    data = mnist.DataSet(np.arange(count)[:, None], np.arange(count), dtype=tf.uint8, seed=1)
    images, labels = zip(*(data.next_batch(batch_size) for _ in range(count)), strict=True)
    assert np.array_equal(np.ravel(images), np.ravel(labels))
    assert (np.sort(np.reshape(labels, [batch_size, count])) == np.arange(count)).all()


def test_mnist_reads_unpacked_files_too(tmp_path):
    write_mnist(tmp_path, bytes, suffix="")
    data = mnist.read_data_sets(tmp_path, validation_size=0, dtype=tf.uint8)
    assert np.array_equal(data.train.images, pixels(7, 4))


def test_mnist_names_the_file_that_is_absent_or_cut_short(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"train-images-idx3-ubyte\.gz .*downloads nothing"):
        mnist.read_data_sets(tmp_path)
    write_mnist(tmp_path)
    labels = Path(tmp_path, "t10k-labels-idx1-ubyte.gz")
    for content in (labels.read_bytes()[:-9], b"<html>"):
        labels.write_bytes(content)
        with pytest.raises(ValueError, match=r"t10k-labels.* is not a complete IDX file"):
            mnist.read_data_sets(tmp_path)


def test_scipy_finds_the_minimum_within_bounds_and_constraints():
    pytest.importorskip("scipy")
    point, offset, target = tf.Variable([7.0, 7.0]), tf.Variable(5.0), tf.placeholder(tf.float32)
    loss = tf.reduce_sum((point - target) ** 2) + offset**2
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(
        loss,
        equalities=[point[1] - 1],
        inequalities=[point[0] - 3],
        var_to_bounds={offset: (2, np.inf)},
        method="SLSQP",
    )
    losses = []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        optimizer.minimize(session, {target: 0.5}, [loss], loss_callback=losses.append)
        assert session.run([*tf.unstack(point), offset]) == pytest.approx([3, 1, 2], abs=1e-4)
    assert losses[-1] == pytest.approx(10.5)


def test_minimize_warns_that_it_ignores_decay_var_list(warnings_logged):
    weight = tf.Variable(1.0)
    tf.contrib.opt.AdamWOptimizer(0.1).minimize(weight * 2, decay_var_list=[weight])
    assert "ignores decay_var_list" in warnings_logged[0]


def test_with_same_shape_checks_sizes_that_are_known_only_when_run():
    expected, given = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    checked = tf.contrib.framework.with_same_shape(expected, given)
    with tf.Session() as session:
        assert session.run(checked, {expected: [0, 0], given: [1, 2]}).tolist() == [1, 2]
        for wrong in ([1], np.ones([2, 2])):
            with pytest.raises(tf.errors.InvalidArgumentError, match="Wrong"):
                session.run(checked, {expected: [0, 0], given: wrong})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: hparams().parse("count=x"), "'count' must be of type int, got 'x'"),
        (lambda c: hparams().parse("cuont=1"), "Unknown hyperparameter 'cuont'"),
        (lambda c: c.opt.LARSOptimizer(0.1, momentum=-1), "momentum must not be negative, got -1"),
        (lambda c: c.image.rotate(tf.zeros([3]), 1.0), r"images must .* got shape \(3,\)"),
        (lambda c: c.image.transform(tf.zeros([3, 3]), [1.0] * 9), r"transforms must .*\(9,\)"),
        (lambda c: c.layers.embed_sequence([1], 4), "embed_dim .* got 4 and None"),
        (lambda c: c.distributions.percentile([1], 5, None, "linear"), "got 'linear'"),
        (lambda c: c.distribute.MirroredStrategy(["cpu:0"], 1), "at most one of devices"),
        (lambda c: c.training.bucket_by_sequence_length(1, [1], 2, [5, 3]), r"got \[5, 3\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(tf.contrib)
