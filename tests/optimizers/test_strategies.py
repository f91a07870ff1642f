import json
import socket

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.support import assert_same_weights, batches, npu_estimator, regressor, weights

MODEL = regressor(optimizer=lambda: NPUAdamWOptimizer(0.1))


def test_each_replica_gets_the_update_of_the_summed_gradients():
    def trained(strategy, copies):
        with tf.Graph().as_default(), strategy.scope():
            w, step = tf.Variable([1.0, -2.0], use_resource=True), tf.train.create_global_step()
            optimizer = NPUAdamWOptimizer(0.1, epsilon=1.0)
            update = strategy.run(lambda: optimizer.apply_gradients([(copies * w, w)], step))
            with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
                session.run(tf.global_variables_initializer())
                for _ in range(3):
                    session.run(strategy.experimental_local_results(update))
                return session.run([strategy.experimental_local_results(v) for v in (w, step)])

    (expected,), _ = trained(tf.distribute.get_strategy(), 2)
    mirrors, steps = trained(tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]), 1)
    np.testing.assert_allclose(mirrors, [expected, expected], 1e-6)
    assert steps == (3, 3)


def test_distribute_trains_and_evaluates_under_its_strategy(tmp_path):
    strategy, seen = tf.distribute.MirroredStrategy(["/cpu:0"]), []

    def model_fn(features, labels, mode):
        seen.append(type(tf.distribute.get_strategy()))
        with tf.variable_scope("", initializer=tf.ones_initializer()):
            return MODEL(features, labels, mode)

    distributed = npu_estimator(tmp_path / "a", model_fn, distribute=strategy)
    distributed.train(batches(), steps=3).evaluate(batches(1))
    assert seen == [type(strategy)] * 2
    plain = npu_estimator(tmp_path / "b", model_fn).train(batches(), steps=3)
    assert_same_weights(weights(distributed), weights(plain))
    with pytest.raises(TypeError, match="distribute must be"):
        npu_estimator(tmp_path, distribute="mirrored")


def test_with_a_cluster_the_variables_live_on_the_parameter_server(
    tmp_path, monkeypatch, free_ports
):
    plain = npu_estimator(tmp_path / "plain", MODEL).train(batches(), steps=3)
    cluster = {
        job: [f"localhost:{port}"] for job, port in zip(("chief", "ps"), free_ports, strict=True)
    }
    servers = [tf.train.Server(cluster, job) for job in cluster]
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "chief", "index": 0}})
    )
    strategy = tf.contrib.distribute.ParameterServerStrategy()
    trainer = npu_estimator(tmp_path / "served", MODEL, distribute=strategy, mix_compile_mode=True)
    assert_same_weights(weights(trainer.train(batches(), steps=3)), weights(plain))
    with tf.Graph().as_default(), tf.device("/job:ps"), tf.Session(servers[1].target) as session:
        assert session.run(tf.train.create_global_step()) == 3


@pytest.fixture
def free_ports():
    with socket.create_server(("localhost", 0)) as a, socket.create_server(("localhost", 0)) as b:
        return [each.getsockname()[1] for each in (a, b)]
