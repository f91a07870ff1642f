import json
import threading

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine, runtime
from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig
from tests.support import (
    Watch,
    assert_same_weights,
    batches,
    npu_estimator,
    regression_data,
    regressor,
    stock_estimator,
    weights,
)


def serving_input_fn():
    x = tf.placeholder(tf.float32, [None, 4])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return npu_estimator(tmp_path_factory.mktemp("trained")).train(batches(), steps=5)


@pytest.mark.parametrize("graph_run_mode", [0, 1])
def test_evaluate_and_predict_agree_with_a_stock_estimator(trained, graph_run_mode):
    ours = npu_estimator(trained.model_dir, graph_run_mode=graph_run_mode, iterations_per_loop=9)
    stock = stock_estimator(trained.model_dir)
    assert ours.evaluate(batches(), steps=3) == stock.evaluate(batches(), steps=3)
    predicted = [[row["y"] for row in each.predict(batches(2))] for each in (ours, stock)]
    assert len(predicted[0]) == 16
    np.testing.assert_array_equal(*predicted)


def test_an_export_computes_what_predict_does(trained, tmp_path):
    export = trained.export_saved_model(str(tmp_path), serving_input_fn)
    with tf.Session(graph=tf.Graph()) as session:
        signature = tf.saved_model.load(session, ["serve"], export).signature_def["serving_default"]
        feed = {signature.inputs["input"].name: regression_data()[0][:8]}
        served = session.run(signature.outputs["y"].name, feed)
    np.testing.assert_allclose(served, [row["y"] for row in trained.predict(batches(1))], 1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda estimator, folder: estimator.train(batches(), steps=1),
        lambda estimator, folder: estimator.evaluate(batches(1)),
        lambda estimator, folder: list(estimator.predict(batches(1))),
        lambda estimator, folder: estimator.export_saved_model(folder, serving_input_fn),
    ],
)
def test_each_call_waits_for_earlier_work_on_its_stream(tmp_path, call, monkeypatch):
    estimator = npu_estimator(tmp_path).train(batches(), steps=1)
    asked, order = threading.Event(), []
    run = engine.DeviceSession.run

    def noting_run(*args):
        asked.set()
        values = run(*args)
        order.append("run")
        return values

    def earlier_work():
        assert asked.wait(60)
        threading.Event().wait(0.5)  # Time for a run that does not wait to get ahead.
        order.append("earlier")

    monkeypatch.setattr(engine.DeviceSession, "run", noting_run)
    earlier = estimator.stream.launch(earlier_work)
    call(estimator, str(tmp_path / "export"))
    earlier.result()
    assert order[:2] == ["earlier", "run"]


def test_an_event_recorded_during_a_step_completes_after_it(tmp_path):
    seen = []

    def record(x):
        seen.append(runtime.Event().record(stream))
        seen.append(seen[0].query())
        return x

    def body(x, training):
        return tf.reshape(tf.py_func(record, [x], tf.float32), x.shape)

    estimator = npu_estimator(tmp_path, regressor(body))
    stream = estimator.stream
    estimator.train(batches(), steps=1)
    event, complete_during_step = seen
    event.synchronize(10)
    assert not complete_during_step


def test_train_and_evaluate_evaluates_each_checkpoint(tmp_path):
    estimator = npu_estimator(tmp_path, iterations_per_loop=4, save_checkpoints_steps=4)
    exporter = tf.estimator.LatestExporter("latest", serving_input_fn)
    for max_steps in (8, 12):
        metrics, _ = tf.estimator.train_and_evaluate(
            estimator,
            tf.estimator.TrainSpec(batches(), max_steps),
            tf.estimator.EvalSpec(batches(), steps=2, throttle_secs=0, exporters=exporter),
        )
        assert metrics["global_step"] == max_steps
    assert len(list((tmp_path / "export/latest").iterdir())) == 3


@pytest.mark.parametrize("way", ["argument", "job file", "LOCAL_CHECKPOINT_DIR", "RESTORE_FROM"])
def test_warm_start(trained, tmp_path, monkeypatch, way):
    arguments = {}
    if way == "argument":
        arguments["warm_start_from"] = trained.model_dir
    elif way == "job file":
        arguments["job_start_file"] = tmp_path / "job.json"
        text = json.dumps({"local_checkpoint_dir": trained.model_dir}, indent=1)
        arguments["job_start_file"].write_text(text, "utf-8-sig", newline="\r\n")
    else:
        monkeypatch.setenv(way, trained.model_dir)
    frozen = regressor(optimizer=lambda: tf.train.GradientDescentOptimizer(0.0))
    estimator = NPUEstimator(frozen, tmp_path / "new", NPURunConfig(), **arguments)
    estimator.train(batches(), steps=1)
    np.testing.assert_array_equal(
        weights(estimator)["head/kernel"], weights(trained)["head/kernel"]
    )


def test_variables_are_charged_while_a_call_lasts(tmp_path):
    def body(x, training):
        return x + tf.reduce_sum(tf.get_variable("big", [1000, 250], trainable=False))

    class Meter(Watch):
        def after_run(self, run_context, run_values):
            self.values.append(estimator.device.memory.used)

    estimator, meter = npu_estimator(tmp_path, regressor(body), session_device_id=3), Meter()
    estimator.train(batches(), [meter], steps=1)
    assert estimator.device.id == 3
    assert 1_000_000 < meter.values[0] < 1_100_000
    assert estimator.device.memory.used == 0


def test_a_model_too_big_for_the_device_is_refused_with_the_sizes(tmp_path):
    def body(x, training):
        return x + tf.get_variable("huge", [2**20, 2**14], trainable=False)[0, 0]

    estimator = npu_estimator(tmp_path, regressor(body))
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"32(\.0+)? GiB.*huge \(64"):
        estimator.train(batches(), steps=1)
    assert estimator.device.memory.used == 0


def test_a_failed_restore_leaves_no_memory_charged(trained):
    other = npu_estimator(trained.model_dir, regressor(lambda x, _: tf.layers.dense(x, 4)))
    with pytest.raises(tf.errors.NotFoundError) as failure:
        other.evaluate(batches(1))
    assert failure.value and other.device.memory.used == 0


def test_input_may_come_from_another_estimator_on_the_same_device(trained, tmp_path):
    def labelled():
        x = regression_data()[0]
        yield from zip(x, [row["y"] for row in trained.predict(batches(2))], strict=False)

    def input_fn():
        return tf.data.Dataset.from_generator(labelled, (tf.float32,) * 2, ([4], [1])).batch(4)

    student = npu_estimator(tmp_path, iterations_per_loop=3).train(input_fn)
    assert student.get_variable_value("global_step") == 4


def test_a_scaffold_saver_of_some_variables_does_not_thin_the_checkpoints(tmp_path):
    def model_fn(features, labels, mode):
        spec = regressor()(features, labels, mode)
        return spec._replace(
            scaffold=tf.train.Scaffold(saver=tf.train.Saver(tf.trainable_variables()))
        )

    ours = npu_estimator(tmp_path / "ours", model_fn).train(batches(), steps=2)
    stock = stock_estimator(tmp_path / "stock").train(batches(), steps=2)
    assert_same_weights(weights(ours), weights(stock))


def test_the_callers_session_config_is_left_alone(tmp_path):
    session_config = tf.ConfigProto()
    npu_estimator(tmp_path, session_config=session_config)
    assert session_config == tf.ConfigProto()


def test_without_a_model_dir_one_is_named_in_the_working_directory(
    tmp_path, monkeypatch, warnings_logged
):
    monkeypatch.chdir(tmp_path)
    estimator = NPUEstimator(regressor(), config=NPURunConfig())
    assert estimator.model_dir.startswith(str(tmp_path / "model_dir_"))
    assert estimator.model_dir in warnings_logged[0]


def test_bad_arguments(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="config must be an NPURunConfig"):
        NPUEstimator(regressor(), config=tf.estimator.RunConfig())
    with pytest.raises(ValueError, match="model_dir"):
        NPUEstimator(regressor(), "a", NPURunConfig(model_dir="b"))
    with pytest.raises(RuntimeError, match="must return an EstimatorSpec"):
        npu_estimator(tmp_path, lambda features, labels: None).train(batches(), steps=1)
    timed = NPURunConfig(save_checkpoints_secs=60)
    monkeypatch.setenv("RANK_SIZE", "2")
    with pytest.raises(ValueError, match="save_checkpoints_steps"):
        NPUEstimator(regressor(), tmp_path, timed)
