import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.distributed import ranks
from npu_bridge.launch.packages.horovod.tensorflow import (
    Adasum,
    DistributedOptimizer,
    Sum,
    allreduce,
)
from npu_bridge.launch.packages.horovod.tensorflow.keras import callbacks


def test_the_warm_up_ends_at_the_full_rate_and_puts_the_momentum_back(graph, monkeypatch):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1)])
    model.compile(tf.keras.optimizers.SGD(0.8, 0.5), "mse")
    seen = []

    def note(batch, logs):
        seen.append(
            tf.keras.backend.batch_get_value([model.optimizer.lr, model.optimizer.momentum])
        )

    monkeypatch.setattr(ranks, "get_rank_size", lambda: 4)
    watch = tf.keras.callbacks.LambdaCallback(on_batch_begin=note)
    warm_up = callbacks.LearningRateWarmupCallback(1)
    model.fit(np.zeros(2), np.zeros(2), 1, 2, verbose=0, callbacks=[warm_up, watch])
    expected = [[0.5, 0.5 * 0.5 / 0.8], [0.8, 0.5 * 0.8 / 0.5], [0.8, 0.5], [0.8, 0.5]]
    np.testing.assert_allclose(seen, expected, 1e-6)


def test_what_is_lacking_or_at_odds_is_refused(graph):
    with pytest.raises(ValueError, match="backward_passes_per_step must be 1"):
        DistributedOptimizer(tf.train.AdamOptimizer(), backward_passes_per_step=2)
    with pytest.raises(ValueError, match="average must be None"):
        allreduce(1.0, average=True, op=Sum)
    with pytest.raises(NotImplementedError, match="Adasum"):
        DistributedOptimizer(tf.train.AdamOptimizer(), op=Adasum)
    with pytest.raises(ValueError, match="gradient_predivide_factor must be 1"):
        DistributedOptimizer(tf.train.AdamOptimizer(), op=Sum, gradient_predivide_factor=2)


@pytest.mark.parametrize(
    ("args", "kwargs", "rate", "epochs"),
    [
        ((0.01,), {}, 0.01, 5),
        ((0.01, 3), {}, 0.01, 3),
        ((2.0,), {"warmup_epochs": 3}, 2.0, 3),
        ((), {"initial_lr": 0.01, "warmup_epochs": 3}, 0.01, 3),
        ((3,), {"verbose": 1}, None, 3),
        ((3.0, False), {}, None, 3),
        ((0.5,), {"initial_lr": 0.01}, 0.01, 0.5),
        ((3, True, 10, 0, 0.01), {}, 0.01, 3),
    ],
)
def test_the_warm_up_takes_either_order(args, kwargs, rate, epochs):
    made = callbacks.LearningRateWarmupCallback(*args, **kwargs)
    assert (made.initial_lr, made.end_epoch) == (rate, epochs)


@pytest.mark.parametrize(
    ("args", "kwargs", "rate", "start", "factor"),
    [
        ((0.01, 0.5, 2), {}, 0.01, 2, 0.125),
        ((0.01, 1.0), {"start_epoch": 2}, 0.01, 2, 1),
        ((0.01, 1, 2, 30), {}, 0.01, 2, 1),
        ((0.01, lambda epoch: epoch), {}, 0.01, 0, 5),
        ((0.01,), {"multiplier": 0.5}, 0.01, 0, 0.5**5),
        ((), {"initial_lr": 0.01, "multiplier": 0.5, "start_epoch": 2}, 0.01, 2, 0.125),
        ((), {"multiplier": 0.5, "start_epoch": 2}, None, 2, 0.5),
        ((0.5,), {"start_epoch": 2}, None, 2, 0.5),
        ((0.5, 2), {"end_epoch": 30}, None, 2, 0.5),
        ((0.5, 2, 30), {}, None, 2, 0.5),
        ((0.5, 2), {"initial_lr": 0.01}, 0.01, 2, 0.5),
        ((lambda epoch: epoch, 2), {}, None, 2, 5),
    ],
)
def test_the_schedule_takes_either_order(args, kwargs, rate, start, factor):
    made = callbacks.LearningRateScheduleCallback(*args, **kwargs)
    assert (made.initial_lr, made.start_epoch, made.multiplier(5)) == (rate, start, factor)


def test_an_order_that_cannot_be_told_is_refused():
    with pytest.raises(ValueError, match="initial_lr and warmup_epochs as keywords"):
        callbacks.LearningRateWarmupCallback(2.0)
    with pytest.raises(ValueError, match="initial_lr and multiplier as keywords"):
        callbacks.LearningRateScheduleCallback(0.1, 5.0)


def test_a_short_last_batch_does_not_overshoot_and_the_best_model_is_saved(
    graph, monkeypatch, capsys, tmp_path
):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1)])
    model.compile(tf.keras.optimizers.SGD(0.5), "mse")
    best = callbacks.BestModelCheckpoint("loss", save_weights_only=True)
    best.filepath = str(tmp_path / "best.h5")
    monkeypatch.setattr(callbacks.ranks, "get_rank_size", lambda: 4)
    warm_up = callbacks.LearningRateWarmupCallback(0.25, 1, verbose=1)
    model.fit(np.zeros(3), np.zeros(3), 2, 2, verbose=0, callbacks=[warm_up])
    assert capsys.readouterr().out.endswith("ended, at a learning rate of 0.25.\n")
    monkeypatch.undo()
    model.fit(np.zeros(3), np.zeros(3), verbose=0, callbacks=[best])
    assert (tmp_path / "best.h5").exists()


def test_two_ranks(tmp_path, quick_interpreters):
    script = Path(__file__).with_name("horovod_ranks.py")
    command = [sys.executable, "-m", "npu_bridge", "run", "-n", "2", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=800)
    assert done.stdout.count("all well") == 2, done.stdout + done.stderr
    assert "does not average" not in done.stdout + done.stderr
