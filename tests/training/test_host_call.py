import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.npu_init import NPUEstimatorSpec
from tests.support import Watch, batches, npu_estimator, regressor, watch_loss


def with_host_call(function, pack=lambda step, loss: [step, loss]):
    def model_fn(features, labels, mode):
        spec = regressor()(features, labels, mode)
        tensors = pack(tf.train.get_global_step(), spec.loss)
        return NPUEstimatorSpec(*spec, host_call=(function, tensors))

    return model_fn


def recording(rows):
    return lambda step, loss: tf.py_func(lambda *row: rows.append(row), [step, loss], [])


@pytest.mark.parametrize("loop_size", [1, 40])
def test_every_step_arrives_in_order(tmp_path, loop_size):
    rows, losses = [], watch_loss()
    npu_estimator(tmp_path / "plain").train(batches(), [losses], steps=150)
    model_fn = with_host_call(recording(rows))
    npu_estimator(tmp_path, model_fn, iterations_per_loop=loop_size).train(batches(), steps=150)
    assert [step for step, _ in rows] == list(range(1, 151))
    np.testing.assert_allclose([loss for _, loss in rows], losses.values, rtol=1e-4)


def test_it_works_in_evaluation_with_a_dict(tmp_path):
    rows = []
    model_fn = with_host_call(recording(rows), lambda step, loss: {"loss": loss, "step": step})
    result = npu_estimator(tmp_path, model_fn).evaluate(batches(5))
    assert len(rows) == 5
    assert np.mean([loss for _, loss in rows]) == pytest.approx(result["loss"])


def test_summaries_are_written_and_flushed(tmp_path):
    def write(step, loss):
        v2 = tf.compat.v2.summary
        with v2.create_file_writer(str(tmp_path / "host"), max_queue=1000).as_default():
            return v2.write("loss", loss, step=step)

    npu_estimator(tmp_path, with_host_call(write), iterations_per_loop=3).train(batches(7))
    (events,) = (tmp_path / "host").iterdir()
    steps = [e.step for e in tf.train.summary_iterator(str(events)) if e.HasField("summary")]
    assert steps == list(range(1, 8))


def test_a_failure_on_the_host_stops_training(tmp_path):
    model_fn = with_host_call(lambda step, loss: tf.Assert(step < 3, ["host says no"]))
    runs = Watch()
    with pytest.raises(tf.errors.InvalidArgumentError, match="host says no"):
        npu_estimator(tmp_path, model_fn, iterations_per_loop=500).train(batches(), [runs], 5000)
    assert runs.steps == []


@pytest.mark.parametrize(
    ("host_call", "error"),
    [
        (len, ValueError),
        ((len, [1], 2), ValueError),
        ((len, 1), ValueError),
        (("len", [1]), TypeError),
        ((lambda a: a, [1, 2]), RuntimeError),
    ],
)
def test_a_bad_host_call_is_refused(graph, host_call, error):
    with pytest.raises(error, match="host_call"):
        NPUEstimatorSpec("eval", loss=tf.constant(0.0), host_call=host_call)
