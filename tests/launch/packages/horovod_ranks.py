"""Horovod's collectives, gradients and optimizers on two ranks, against values worked by hand."""

import horovod.keras as hvd_keras
import horovod.tensorflow as hvd
import numpy as np
import pytest
import tensorflow as tf
from horovod.keras.callbacks import MetricAverageCallback
from numpy.testing import assert_allclose, assert_array_equal

from npu_bridge import npu_init as npu
from npu_bridge.compat.tf1.internals import eager_mode

hvd.init()
RANK = hvd.rank()
OWN = RANK + 1.0
K = tf.keras.backend


def values():
    for own, dtype, mean in (([1, -1], "int32", [1, -1]), ([100], "uint8", [150])):
        result = hvd_keras.allreduce(np.array(own, dtype) * (RANK + 1))
        assert (result.tolist(), result.dtype) == (mean, dtype)
    assert hvd_keras.allreduce(RANK + 1, op=hvd.Sum, postscale_factor=1.5) == 4
    assert hvd_keras.reducescatter(np.arange(3.0) * OWN).tolist() == [[0, 1.5], [3]][RANK]
    assert hvd.broadcast_object({"from": RANK}, 1) == {"from": 1}
    assert hvd.allgather_object("x" * RANK) == ["", "x"]
    logs = {"loss": OWN, "count": RANK}
    MetricAverageCallback().on_epoch_end(0, logs)
    assert logs == {"loss": 1.5, "count": 0.5}
    with pytest.raises(ValueError, match="the same on all ranks"):
        MetricAverageCallback().on_epoch_end(0, {f"loss_{RANK}": 1.0})


def sparse(x):
    rows = tf.IndexedSlices(x, tf.constant([RANK]), tf.constant([2, 1]))
    return tf.convert_to_tensor(hvd.allreduce(rows, prescale_factor=2.0))


#: A collective, and for each rank its input, its result and the gradient of OWN * sum(result ** 2).
CASES = [
    (hvd.allreduce, [[1], [2]], [[1.5], [1.5]], [[4.5], [4.5]]),
    (lambda x: hvd.grouped_allreduce([x], op=hvd.Sum)[0], [[1], [2]], [[3], [3]], [[18], [18]]),
    (lambda x: hvd.allreduce(tf.cast(x, "float64")), [[1], [2]], [[1.5], [1.5]], [[4.5], [4.5]]),
    (lambda x: hvd.grouped_allreduce([x, 1, -x])[0], [[1], [2]], [[1.5], [1.5]], [[4.5], [4.5]]),
    (
        lambda x: tf.while_loop(
            lambda x: True,
            lambda x: [hvd.allreduce(x)],
            [x],
            maximum_iterations=2,
            return_same_structure=True,
        )[0],
        *([[1], [2]], [[1.5], [1.5]], [[4.5], [4.5]]),
    ),
    (hvd.allgather, [[1], [2, 3]], [[1, 2, 3], [1, 2, 3]], [[3], [6, 9]]),
    (hvd.allgather, [1, 2], [[1, 2], [1, 2]], [3, 6]),
    (lambda x: hvd.broadcast(x, 1), [[1], [2]], [[2], [2]], [[0], [6]]),
    (hvd.reducescatter, [[1, 2, 3], [3, 4, 5]], [[2, 3], [4]], [[4, 6, 16]] * 2),
    (lambda x: hvd.reducescatter(x, op=hvd.Sum), [[1, 2]] * 2, [[2], [4]], [[8, 32]] * 2),
    (hvd.alltoall, [[1, 2], [3, 4]], [[1, 3], [2, 4]], [[2, 8], [6, 16]]),
    (
        lambda x: hvd.alltoall(x, [[0, 1], [2, 0]][RANK])[0],
        [[[1, 2]], [[3, 4], [5, 6]]],
        [[[3, 4], [5, 6]], [[1, 2]]],
        [[[4, 8]], [[6, 8], [10, 12]]],
    ),
    (sparse, [[[1]], [[2]]], [[[1], [2]]] * 2, [[[3]], [[6]]]),
]


def gradients():
    for collective, given, result, gradient in CASES:
        x = tf.placeholder_with_default(np.float32(given[RANK]), np.shape(given[RANK]))
        y = collective(x)
        in_graph = K.get_session().run([y, tf.gradients(OWN * tf.reduce_sum(y**2), x)[0]])
        with eager_mode():
            x = tf.constant(given[RANK], tf.float32)
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = collective(x)
                loss = OWN * tf.reduce_sum(y**2)
            eager = [y.numpy(), tape.gradient(loss, x).numpy()]
        for got in (in_graph, eager):
            assert_array_equal(got[0], result[RANK])
            assert_array_equal(got[1], gradient[RANK])


def transfers():
    return sum("HcomAllReduce" in op.name for op in tf.get_default_graph().get_operations())


def optimizers():
    def train(**how):
        return hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1.0), **how)

    def keras(**how):
        sgd = tf.keras.optimizers.SGD(1.0)
        return hvd_keras.DistributedOptimizer(sgd, average_aggregated_gradients=True, **how)

    def scaling():
        return tf.keras.mixed_precision.experimental.LossScaleOptimizer(keras(), "dynamic")

    def foreign(optimizer, w):
        return optimizer.apply_gradients(zip(tf.gradients(OWN * w, [w]), [w], strict=True))

    def clipped(optimizer, w):
        grads = [grad for grad, _ in optimizer.compute_gradients(OWN * w, [w])]
        before = transfers()
        step = optimizer.apply_gradients([(tf.clip_by_global_norm(grads, 4.0)[0][0], w)])
        assert transfers() == before
        return step

    def rows(optimizer, w):
        return optimizer.apply_gradients(
            [(tf.IndexedSlices(tf.constant([OWN]), tf.constant([0])), w)]
        )

    def scaled_and_skipping(optimizer, w):
        manager = npu.ExponentialUpdateLossScaleManager(8, 100)
        step = npu.NPULossScaleOptimizer(optimizer, manager).minimize(OWN * w, var_list=[w])
        K.get_session().run(tf.global_variables_initializer())
        return step

    def mixed(optimizer, w):
        own = tf.placeholder_with_default([OWN], [1])
        return optimizer.apply_gradients([(optimizer.get_gradients(OWN * w, [w])[0] + own, w)])

    def taped(optimizer, w):
        with hvd.DistributedGradientTape(tf.GradientTape(), op=hvd.Sum) as tape:
            tape.watch(w)
            loss = OWN * w
        return optimizer.apply_gradients([(tape.gradient(loss, w), w)])

    def overflowing(optimizer, w):
        own = tf.placeholder_with_default([[1.0], [np.inf]][RANK], [1])
        return optimizer.apply_gradients([(own, w)])

    for optimizer, way, change in (
        *((make(), foreign, 1.5) for make in (train, keras, scaling)),
        (train(), clipped, 1.5),
        (train(), rows, 1.5),
        (train(), scaled_and_skipping, 1.5),
        (train(op=hvd.Sum), clipped, 3),
        (keras(), mixed, 3),
        (keras(op=hvd.Sum), taped, 3),
        (keras(op=hvd.Sum), lambda o, w: o.minimize(lambda: OWN * w, [w]), 3),
        (
            hvd_keras.DistributedOptimizer(keras(), op=hvd.Sum),
            lambda o, w: o.get_updates(OWN * w, [w]),
            3,
        ),
        (scaling(), overflowing, 0),
    ):
        w = K.variable([0.0])
        step = way(optimizer, w)
        K.get_session().run(step)
        assert K.get_value(w) == [-change], (optimizer, way, K.get_value(w))
    with pytest.raises(ValueError, match="an op other than Average"):
        foreign(keras(op=hvd.Sum), w)

    class Bypassing(tf.keras.optimizers.SGD):
        def get_updates(self, loss, params):
            return [K.update_sub(params[0], K.gradients(loss, params)[0])]

    with pytest.raises(TypeError, match=r"self\.get_gradients"):
        hvd_keras.DistributedOptimizer(Bypassing()).get_updates(OWN * w, [w])

    with eager_mode():
        w = tf.Variable([OWN])
        hvd.broadcast_variables([w], 0)
        keras().apply_gradients([(tf.constant([OWN]), w)])
        assert w.numpy() == [-0.5]
        with pytest.raises(RuntimeError, match="broadcast_variables"):
            hvd.broadcast_global_variables(0)


def loaded_models():
    for name in (f"model_{RANK}.h5", f"model_{RANK}"):
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, False, "zeros", input_dim=1)])
        model.compile(tf.keras.optimizers.SGD(0.5, 0.5), "mse")
        model.train_on_batch(np.zeros(1), np.zeros(1))
        model.save(name)
        model = hvd_keras.load_model(name)
        model.train_on_batch(np.ones(1), np.array([OWN]))
        assert model.get_weights() == [1.5], (name, model.get_weights())


def batch_norm():
    whole = np.random.default_rng(0).normal(3, 2, (6, 2)).astype(np.float32)
    results = []
    for kind, rows in (
        (hvd.SyncBatchNormalization, slice(RANK, None, 2)),
        (tf.keras.layers.BatchNormalization, slice(None)),
    ):
        x = tf.constant(whole[rows])
        y = kind(fused=False)(x, training=True)
        results.append(K.get_session().run([y, tf.gradients(tf.reduce_sum(y**3), x)[0]]))
    assert_allclose(results[0], np.array(results[1])[:, RANK::2], atol=1e-4)
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == 2


for check in (values, gradients, optimizers, loaded_models, batch_norm):
    K.clear_session()
    check()
print("all well")
