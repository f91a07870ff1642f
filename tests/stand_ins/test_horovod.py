"""On one rank. tests/distributed trains with it on several."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.distributed import ranks
from npu_bridge.stand_ins.horovod.tensorflow import DistributedOptimizer, Sum, allreduce
from npu_bridge.stand_ins.horovod.tensorflow.keras import callbacks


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
