import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine, runtime
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.options import Options
from tests.support import device_session

pytestmark = pytest.mark.usefixtures("graph")

KIB = 1024
DEVICE = 6


def noise(nbytes, name=None):
    return tf.raw_ops.RandomUniform(shape=[nbytes // 4], dtype=tf.float32, name=name)


def test_the_largest_plan_is_charged_beside_the_variables_until_close():
    weight = tf.Variable(tf.zeros([256]))
    memory = runtime.get_device(DEVICE).memory
    with device_session(session_device_id=DEVICE) as session:
        used = []
        for fetch in (weight.initializer, noise(8 * KIB), noise(4 * KIB), noise(16 * KIB)):
            session.run(fetch)
            used.append(memory.used / KIB)
    assert used == [1, 9, 9, 17]
    assert memory.used == 0
    assert engine.device_session(session).memory.needs().total_bytes == 17 * KIB


def test_the_activation_limit_is_enforced_and_a_refusal_charges_nothing():
    weight = tf.Variable(tf.zeros([256]))
    too_much = [noise(KIB, "small"), noise(8 * KIB, "big"), weight.initializer]
    with device_session(graph_memory_max_size=str(8 * KIB), session_device_id=DEVICE) as session:
        message = r"9 KiB, and graph_memory_max_size is 8 KiB.* big:0 \(8 KiB\), small:0 \(1 KiB\)"
        with pytest.raises(tf.errors.ResourceExhaustedError, match=message):
            session.run(too_much)
        assert runtime.get_device(DEVICE).memory.used == 0
        assert session.run(too_much[1]).nbytes == 8 * KIB


def test_the_variable_limit_holds_for_all_plans_together():
    first, second = (tf.Variable(tf.zeros([n]), name=f"w{n}") for n in (256, 512))
    with device_session(variable_memory_max_size=str(2 * KIB)) as session:
        session.run(second.initializer)
        message = r"3 KiB, and variable_memory_max_size is 2 KiB.* w512 \(2 KiB\), w256 \(1 KiB\)"
        with pytest.raises(tf.errors.ResourceExhaustedError, match=message):
            session.run(first.initializer)


def test_activations_must_fit_in_what_others_leave():
    memory = runtime.get_device(DEVICE).memory
    with (
        memory.reserve(memory.free - KIB, "another"),
        device_session(session_device_id=DEVICE) as s,
    ):
        s.run(noise(KIB))
        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"is taken.*big:0 \(2 KiB\)"):
            s.run(noise(2 * KIB, "big"))


def test_checkpoints_need_no_activation_memory(tmp_path):
    weight = tf.Variable(tf.random_normal([4096]))
    saver = tf.train.Saver()
    with device_session(graph_memory_max_size=str(KIB)) as session:
        session.run(weight.initializer)
        saver.restore(session, saver.save(session, str(tmp_path / "model")))
        assert engine.device_session(session).memory.needs().activation_bytes == 0


def test_an_unknown_dimension_warns_and_is_never_refused(warnings_logged):
    x = tf.placeholder(tf.float32, [None, 256], "x")
    with device_session(graph_memory_max_size=str(KIB), session_device_id=DEVICE) as session:
        assert session.run(tf.transpose(x), {x: np.ones((8, 256))}).shape == (256, 8)
        assert runtime.get_device(DEVICE).memory.used == 0
        assert engine.device_session(session).memory.needs().activation_bytes == 16 * KIB
    [warning] = warnings_logged
    assert "16 KiB, and graph_memory_max_size is 1 KiB" in warning and "x:0 (8 KiB)" in warning


def test_shapes_that_contradict_each_other_are_left_to_the_run():
    x = tf.placeholder(tf.float32, [None, None])
    session = device_session(graph_memory_max_size=str(KIB))
    with session, pytest.raises(tf.errors.InvalidArgumentError, match="Matrix size"):
        session.run(x @ x, {x: np.ones((2, 3))})


def test_without_enforcement_a_model_is_measured_and_runs(graph):
    weight = tf.Variable(tf.zeros([256]), name="weight")
    batch = tf.data.make_one_shot_iterator(tf.data.Dataset.range(9).batch(4)).get_next()
    tiled = tf.tile(batch, [128], "tiled")
    options = Options(graph_memory_max_size=8, variable_memory_max_size=8)
    session = engine.DeviceSession(graph, options, enforce_memory=False)
    signature = Signature(fetches=(tiled.name,), targets=(weight.initializer.name,))
    assert session.run(signature, ())[0].shape == (512,)
    session.memory.observe(RunSubgraph(session.device_graph, signature), {batch.name: [4]})
    session.close()
    needs = session.memory.needs()
    assert (needs.variable_bytes, needs.activation_bytes) == (KIB, 4 * KIB + 32)
    assert needs.largest_tensors[:2] == (("tiled:0", 4 * KIB), ("weight", KIB))
    assert len(needs.shortfalls()) == 2
