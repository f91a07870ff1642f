"""What falls due by steps happens in the loop that holds that step, and NaN is never saved."""

import glob
import math

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.platform import tf_logging

from npu_bridge.estimator.npu.npu_loss_scale_manager import FixedLossScaleManager
from npu_bridge.estimator.npu.npu_loss_scale_optimizer import NPULossScaleOptimizer
from tests.support import batches, device_config, npu_estimator, regressor, weights


class Timed(tf.train.SessionRunHook):
    """Asks a timer before or after each run, and records the global step when it has fired."""

    def __init__(self, every, style):
        self.timer, self.style = tf.train.SecondOrStepTimer(every_steps=every), style
        self.step, self.runs, self.fired = 0, 0, []

    def before_run(self, run_context):
        self.asked = self.runs if self.style == "runs" else self.step + 1
        self.is_due = self.style != "after" and self.timer.should_trigger_for_step(self.asked)

    def after_run(self, run_context, run_values):
        self.step, self.runs = int(run_context.session.run("global_step:0")), self.runs + 1
        if self.style == "after":
            self.asked, self.is_due = self.step, self.timer.should_trigger_for_step(self.step)
        if self.is_due:
            self.timer.update_last_triggered_step(self.asked)
            self.fired.append(self.step)


class Saves(tf.train.CheckpointSaverListener):
    def __init__(self):
        self.steps = []

    def after_save(self, session, step):
        self.steps.append(int(step))


def events(folder, loop, every, last):
    """For each thing that is done by steps, the global steps after which it was done."""
    hooks, saves = {style: Timed(every, style) for style in ("before", "after")}, Saves()
    logged, counter = [], Timed(1, "after")
    logger = tf.train.LoggingTensorHook(
        ["global_step"], every, formatter=lambda _: logged.append(counter.step)
    )
    options = {"save_summary_steps": every, "save_checkpoints_steps": every}
    estimator = npu_estimator(folder, iterations_per_loop=loop, **options)
    estimator.train(batches(), [counter, logger, *hooks.values()], last, None, [saves])
    tf.summary.FileWriterCache.clear()
    (path,) = glob.glob(f"{folder}/events.*")
    records = tf.train.summary_iterator(path)
    summaries = [r.step for r in records if any(v.tag == "loss" for v in r.summary.value)]
    timers = {style: hook.fired for style, hook in hooks.items()}
    return {"summaries": summaries, "saves": saves.steps, "logs": logged, **timers}


@pytest.mark.parametrize(("loop", "every"), [(10, 10), (10, 15), (10, 7), (4, 10), (7, 20)])
def test_all_happens_in_the_loops_that_hold_its_steps(tmp_path, loop, every):
    last = 65

    def loops_that_hold(steps):
        return sorted({min(math.ceil(step / loop) * loop, last) for step in steps})

    others = loops_that_hold(range(1, last + 1, every))
    expected = dict.fromkeys(["summaries", "logs", "before", "after"], others)
    expected["saves"] = loops_that_hold([*range(0, last, every), last])
    assert events(tmp_path, loop, every, last) == expected


def test_a_hook_that_counts_its_runs_counts_loops(tmp_path):
    hook = Timed(3, "runs")
    npu_estimator(tmp_path, iterations_per_loop=10).train(batches(), [hook], 80)
    assert hook.fired == [10, 40, 70]


@pytest.mark.parametrize(
    ("loop", "bad_step", "count", "own_hook"),
    [(1, 20, 40, False), (10, 14, 40, False), (10, 14, 40, True), (10, 14, 16, False)],
)
def test_a_run_with_a_nan_loss_is_not_saved(tmp_path, loop, bad_step, count, own_hook):
    def input_fn():
        spoil = lambda i, batch: (batch[0] / tf.to_float(i + 1 - bad_step), batch[1])  # noqa: E731
        return batches(count)().enumerate().map(spoil)

    def body(x, training):
        # With a costly summary, no hook runs after a loop that the input's end cuts short.
        tf.summary.scalar("costly", tf.reduce_sum(tf.tile(x, [1000, 1])))
        return tf.layers.dense(x, 4)

    options = {"save_checkpoints_steps": 10, "keep_checkpoint_max": 1, "save_summary_steps": 10}
    estimator = npu_estimator(tmp_path, regressor(body), iterations_per_loop=loop, **options)
    hooks = [tf.train.CheckpointSaverHook(str(tmp_path), save_steps=10)] * own_hook
    with pytest.raises(tf.train.NanLossDuringTrainingError):
        estimator.train(input_fn, hooks)
    saved = weights(estimator)
    assert saved["global_step"] == 10
    assert all(np.isfinite(value).all() for value in saved.values())


def test_skipped_steps_excuse_the_global_step_only_in_their_own_session(caplog, monkeypatch):
    monkeypatch.setattr(tf_logging, "_log_counter_per_token", {})  # It warns five times in all.

    def stands_still(scale):
        caplog.clear()
        with tf.Graph().as_default():
            weight = tf.Variable(1.0)
            tf.train.create_global_step()
            optimizer = tf.train.GradientDescentOptimizer(0.1)
            if scale:
                optimizer = NPULossScaleOptimizer(optimizer, FixedLossScaleManager(scale))
            step, hook = optimizer.minimize(weight * 1e30), tf.train.StepCounterHook()
            with tf.train.SingularMonitoredSession([hook], config=device_config()) as session:
                for _ in range(3):
                    session.run(step)
        return "has not been increased" in caplog.text

    tf.get_logger().addHandler(caplog.handler)
    try:
        assert [stands_still(2.0**32), stands_still(None)] == [False, True]
    finally:
        tf.get_logger().removeHandler(caplog.handler)
