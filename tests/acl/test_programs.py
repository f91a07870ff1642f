"""The examples, and AscendCL beside an Estimator."""

import runpy
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from sklearn.datasets import load_digits

import acl
from npu_bridge.estimator.npu.npu_config import NPURunConfig
from npu_bridge.estimator.npu.npu_estimator import NPUEstimator
from tests.acl.calls import CAPACITY, free_bytes, ok, start_afresh


@pytest.fixture
def run_example(request, capsys, monkeypatch, warnings_logged):
    def run(name, *arguments):
        path = str(request.config.rootpath / "examples" / name)
        monkeypatch.setattr(sys, "argv", [path, *arguments])
        warnings_logged.clear()
        runpy.run_path(path, run_name="__main__")
        assert warnings_logged == []
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("device", ["Device 1 has 64 of 64 MiB free", "too far: 107001", "reset: 107002"]),
        ("context", ["no context: 107002", "set one: 0", "context: 107003", "context: 107000"]),
        ("stream", ["The callback sees [7, 7, 7, 7]"]),
        ("memory", ["[nan nan nan nan]", "[0. 1. 2. 0.]", "past the end", "freed"]),
    ],
)
def test_a_walk_through_prints_what_it_says(run_example, name, lines):
    output = run_example(f"acl_{name}.py")
    assert [line for line in lines if line not in output] == []


def model_fn(features, labels, mode):
    logits = tf.layers.dense(features["pixels"], 10)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"digit": tf.argmax(logits, 1), "logits": logits})
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf.train.GradientDescentOptimizer(1.0).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def test_training_shares_the_device_and_its_export_gives_the_same_answers(tmp_path, run_example):
    pixels, labels = load_digits(return_X_y=True)
    pixels, free = np.float32(pixels / 16), []

    class UsesAcl(tf.train.SessionRunHook):
        def after_run(self, run_context, run_values):
            if len(free) < 2:
                ok(acl.rt.set_device(0))
                free.append(free_bytes())
                ok(acl.rt.reset_device(0) if len(free) == 1 else acl.finalize())

    def input_fn():
        return tf.data.Dataset.from_tensors(({"pixels": pixels}, labels))

    ok(acl.init())
    config = NPURunConfig(model_dir=str(tmp_path), iterations_per_loop=5, tf_random_seed=0)
    estimator = NPUEstimator(model_fn, config=config)
    estimator.train(lambda: input_fn().repeat(), [UsesAcl()], max_steps=20)
    assert len(free) == 2 and max(free) <= CAPACITY - 650 * 4
    assert estimator.get_variable_value("global_step") == 20
    right = np.sum([row["digit"] for row in estimator.predict(input_fn)] == labels)
    assert right > len(labels) / 2

    def serving_input_fn():
        features = {"pixels": tf.placeholder(tf.float32, [None, 64])}
        return tf.estimator.export.ServingInputReceiver(features, features)

    estimator.export_saved_model(str(tmp_path / "export"), serving_input_fn)
    start_afresh()
    output = run_example("acl_inference.py", str(tmp_path / "export"))
    assert output == f"{right} of {len(labels)} digits are right\n"
