"""The cost of calling a ``tf.function`` on the device: ``python -m benchmarks.functions``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

import npu_device
from benchmarks.harness import in_turn, report, timer

Work = Callable[[], Any]


def tiny() -> Work:
    x, function = tf.ones([4]), tf.function(lambda x: x + 1)
    return lambda: function(x)


def training(model: keras.Model, x: tf.Tensor) -> Work:
    optimizer = keras.optimizers.legacy.SGD(1e-4, 0.9)

    @tf.function
    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True)))
        optimizer.minimize(loss, model.trainable_variables, tape=tape)
        return loss

    return lambda: step(x)


def mlp() -> Work:
    model = keras.Sequential([keras.layers.Dense(256, "relu"), keras.layers.Dense(10)])
    return training(model, tf.random.normal([64, 784]))


def resnet50() -> Work:
    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    return training(model, tf.random.normal([4, 224, 224, 3]))


def main() -> None:
    # A process cannot leave the device, so each contender puts its own way of calling in place.
    calls = {"stock": AtomicFunction.call_flat}
    npu_device.open().as_default()
    calls["ours"] = AtomicFunction.call_flat

    def on(side: str, work: Work) -> Any:
        AtomicFunction.call_flat = calls[side]
        return work()

    for build in (tiny, mlp, resnet50):
        contenders, results = {}, []
        for side in calls:
            keras.utils.set_random_seed(0)
            work = build()
            results.append(on(side, work))
            contenders[side] = lambda side=side, work=work: on(side, timer(work, 0.1))
        np.testing.assert_allclose(*results, rtol=1e-5)
        times = in_turn(contenders, 9 if build is resnet50 else 25)
        report(f"{build.__name__}: ours / stock", times["ours"], times["stock"], at_most=1.05)


if __name__ == "__main__":
    main()
