"""Run on 2 ranks that share the working folder: each way to save, and to resume."""

import os
from pathlib import Path

import numpy as np
import pytest

from npu_bridge import npu_init as npu
from npu_bridge.npu_init import tf

RANK = npu.get_rank_id()


def from_both(value):
    with tf.Graph().as_default(), tf.Session() as session:
        return session.run(npu.hccl_ops.allgather(np.float32([value]), 2)).tolist()


def model_fn(features, mode):
    y = tf.layers.dense(features, 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, y)
    loss, optimizer = tf.reduce_mean(y * y), npu.NPUDistributedOptimizer(tf.train.AdamOptimizer())
    train_op = optimizer.minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def batches(count):
    return lambda: tf.data.Dataset.from_tensors([[1.0, RANK]]).repeat(count)


def serving():
    x = tf.placeholder(tf.float32, [None, 2])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def each_save_is_written():
    with tf.Graph().as_default(), tf.Session() as session:
        value, saver = tf.Variable(0.0), tf.train.Saver()
        for turn in (1, 0, 0, 1):
            if turn == RANK:
                value.load(10 + turn, session)
                saver.save(session, "saver/best")
            from_both(0)
            assert tf.train.load_variable("saver/best", "Variable") == 10 + turn
            from_both(0)
        for _ in range(10):
            saver.save(session, "saver/both")
            saver.restore(session, "saver/both")


def exports_do_not_collide():
    estimator = npu.NPUEstimator(model_fn, "model", npu.NPURunConfig())
    best = tf.estimator.BestExporter("best", serving, exports_to_keep=1)
    evaluation = tf.estimator.EvalSpec(batches(1), exporters=best, throttle_secs=0)
    tf.estimator.train_and_evaluate(estimator, tf.estimator.TrainSpec(batches(9), 2), evaluation)
    from_both(0)
    export = estimator.export_saved_model("exports", serving)
    assert len(set(from_both(int(os.path.basename(export)) % 1000))) == 2
    assert [len(os.listdir(folder)) for folder in ("exports", "model/export/best")] == [2, 1]


def the_steps_that_all_took_are_saved():
    for loop_size, short_rank in ((1, 1), (4, 1), (4, 0)):
        config = npu.NPURunConfig(loop_size, save_checkpoints_steps=100)
        estimator = npu.NPUEstimator(model_fn, f"uneven_{loop_size}_{short_rank}_{RANK}", config)
        estimator.train(batches(6 if short_rank == RANK else 9))
        assert estimator.get_variable_value("global_step") == 6
        assert len(set(from_both(estimator.get_variable_value("dense/bias")[0]))) == 1


def keras_resumes_from_rank_0():
    x = np.float32([[1, RANK], [2, 1]])

    def built(wrap):
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[2]) for _ in range(2)])
        model.compile(wrap(tf.keras.optimizers.Adam(0.1)), "mse")
        return model

    def fit(model, *callbacks):
        callbacks = npu.npu_callbacks_append(callbacks)
        model.fit(x, x[:, 1], epochs=5, verbose=0, callbacks=callbacks)

    for wrap in (npu.npu_keras_optimizer, npu.npu_distributed_optimizer_wrapper):
        npu.npu_clear_session()
        model, log = built(wrap), f"{wrap.__name__}.csv"
        tf.keras.backend.set_value(model.optimizer.lr, 0.25)
        logger = tf.keras.callbacks.CSVLogger(log)
        fit(model, tf.keras.callbacks.ModelCheckpoint("keras/model.h5"), logger)
        from_both(0)
        assert [len(p.read_text().splitlines()) for p in Path().glob(log[:-3] + "*")] == [6, 6]

        npu.npu_clear_session()
        model = built(wrap) if RANK else tf.keras.models.load_model("keras/model.h5")
        fit(model)
        state = tf.keras.backend.batch_get_value([model.optimizer.iterations, model.optimizer.lr])
        assert state == [10, 0.25]
        assert len(set(from_both(model.get_weights()[0][0, 0]))) == 1


def another_ranks_nan_loss_is_not_saved():
    """Last, since it ends the job."""
    rows = np.float32([[[1, np.nan if RANK and step == 7 else 1]] for step in range(12)])
    config = npu.NPURunConfig(4, save_checkpoints_steps=4, keep_checkpoint_max=1)
    estimator = npu.NPUEstimator(model_fn, f"nan_{RANK}", config)
    with pytest.raises(RuntimeError, match="NaN loss" if RANK else "rank 1"):
        estimator.train(lambda: tf.data.Dataset.from_tensor_slices(rows))
    assert estimator.get_variable_value("global_step") == 4


each_save_is_written()
exports_do_not_collide()
the_steps_that_all_took_are_saved()
keras_resumes_from_rank_0()
another_ranks_nan_loss_is_not_saved()
print("all well")
