"""Trains one model in each style, on this rank's share of every batch, and saves the weights."""

import contextlib

import horovod.tensorflow as hvd
import horovod.tensorflow.keras as hvd_keras
import numpy as np

from npu_bridge import npu_init as npu
from npu_bridge.npu_init import tf

RANK, SIZE = npu.get_rank_id(), npu.get_rank_size()
BATCH, STEPS = 24, 12
HOROVOD = hvd_keras.DistributedOptimizer
rng = np.random.default_rng(0)
X = rng.normal(size=(STEPS, BATCH, 4)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [0.5], [3]])
X, Y = X[:, RANK::SIZE], Y[:, RANK::SIZE]


def batches(skip=0):
    return tf.data.Dataset.from_tensor_slices((X[skip:], Y[skip:]))


def loss_of(x, y):
    """With a sparse gradient, a missing one, and first weights that differ from rank to rank."""
    tf.set_random_seed(1 + RANK)
    tf.get_variable("unused", [2])
    rows = tf.gather(tf.get_variable("table", [2, 4]), tf.cast(x[:, 0] > 0, tf.int32))
    for layer in range(3):
        x = tf.layers.dense(x + rows, 4, tf.tanh, name=f"layer_{layer}")
    return tf.losses.mean_squared_error(y, tf.layers.dense(x, 1, name="head"))


def adam():
    return tf.train.AdamOptimizer(0.01, epsilon=1e-3)


def estimator(folder, wrap=npu.NPUDistributedOptimizer, **options):
    def model_fn(features, labels, mode):
        loss = loss_of(features, labels)
        train_op = wrap(adam()).minimize(loss, tf.train.get_global_step())
        return npu.NPUEstimatorSpec(mode, loss=loss, train_op=train_op)

    config = npu.NPURunConfig(
        3, model_dir=folder, save_checkpoints_steps=3, keep_checkpoint_max=2, **options
    )
    return npu.NPUEstimator(model_fn, config=config)


def saved(trained):
    return [trained.get_variable_value(name) for name in sorted(trained.get_variable_names())]


def in_a_shared_folder():
    return saved(estimator(f"shared_{SIZE}", save_summary_steps=1).train(batches))  # To its end.


def resumed_from_rank_0_with_sharding():
    def sharded(optimizer):
        return npu.NPUDistributedOptimizer(optimizer, is_weight_update_sharding=True)

    estimator(f"own_{SIZE}_{RANK}", sharded).train(batches, max_steps=6)
    folder = f"own_{SIZE}_0" if RANK == 0 else f"empty_{SIZE}_{RANK}"
    estimator(folder, sharded).train(batches, max_steps=6)  # Nothing is left to do, on any rank.
    return saved(estimator(folder, sharded).train(lambda: batches(6), max_steps=STEPS))


def with_a_strategy():
    def input_fn():  # The strategy deals out whole batches.
        return batches().flat_map(lambda *batch: tf.data.Dataset.from_tensors(batch).repeat(SIZE))

    def adamw(_):
        return npu.NPUAdamWOptimizer(0.01, epsilon=1e-3)

    trainer = estimator(f"strategy_{SIZE}", adamw, distribute=npu.npu_strategy.NPUStrategy())
    return saved(trainer.train(input_fn, steps=STEPS))


def with_horovod():
    hvd.init()
    with tf.Graph().as_default():
        loss = loss_of(*batches().make_one_shot_iterator().get_next())
        train_op = hvd.DistributedOptimizer(adam(), sparse_as_dense=True).minimize(loss)
        third = tf.constant(1 / 3)
        collected = [
            hvd.allreduce(tf.constant(RANK + 1, tf.float64), average=False),
            hvd.allreduce(third, compression=hvd.Compression.fp16),
            tf.size(hvd.allgather(tf.ones(RANK + 1))),
            hvd.broadcast(tf.constant(RANK), SIZE - 1),
        ]
        weights, total = tf.trainable_variables(), SIZE * (SIZE + 1) / 2
        with tf.train.MonitoredSession(hooks=[hvd.BroadcastGlobalVariablesHook(0)]) as session:
            assert session.run(collected) == [total, float(np.float16(1 / 3)), total, SIZE - 1]
            for _ in range(STEPS):
                session.run(train_op)
            return session.run(weights)


def in_a_session():
    with tf.Graph().as_default(), contextlib.ExitStack() as stack:
        npu.set_split_strategy_by_idx([1, 4])
        loss = loss_of(*batches().make_one_shot_iterator().get_next())
        train_op = npu.npu_distributed_optimizer_wrapper(adam()).minimize(loss)
        session = stack.enter_context(tf.Session())
        session.run(tf.global_variables_initializer())
        session.run(npu.hccl_ops.broadcast(tf.trainable_variables(), 0))
        for _ in range(STEPS):
            session.run(train_op)
        return session.run(tf.trainable_variables())


def in_keras(wrap=npu.npu_keras_optimizer, callbacks=npu.npu_callbacks_append):
    npu.set_keras_session_npu_config()
    start = tf.keras.initializers.glorot_uniform(1 + RANK)
    layers = [tf.keras.layers.Dense(n, "tanh", kernel_initializer=start) for n in (4, 1)]
    model = tf.keras.Sequential([tf.keras.Input([4]), *layers])
    model.compile(wrap(tf.keras.optimizers.SGD(0.05, 0.9)), "mse")
    rows = X.reshape(-1, 4), Y.reshape(-1, 1)
    model.fit(*rows, BATCH // SIZE, shuffle=False, verbose=0, callbacks=callbacks())
    return [*model.get_weights(), *([model.history.history["loss"]] if wrap is HOROVOD else [])]


def in_keras_with_horovod():
    kinds = hvd_keras.callbacks
    halving = kinds.LearningRateScheduleCallback(lambda epoch: 0.5**epoch, staircase=False)
    callbacks = [kinds.BroadcastGlobalVariablesCallback(0), kinds.MetricAverageCallback(), halving]
    return in_keras(HOROVOD, lambda: callbacks)


styles = (
    in_a_shared_folder,
    resumed_from_rank_0_with_sharding,
    with_a_strategy,
    in_a_session,
    in_keras,
    with_horovod,
    in_keras_with_horovod,
)
weights = {style.__name__: np.concatenate([np.ravel(w) for w in style()]) for style in styles}
np.savez(f"weights_{SIZE}_{RANK}.npz", **weights)
