"""Programs that leave their sessions to Keras or to an Estimator."""

import random

import numpy as np
import tensorflow as tf

from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig
from tests.differential.arithmetic import Arithmetic, data
from tests.differential.expressions import COLUMNS, Expressions
from tests.differential.models import Model, numbers, row_ids, training_step
from tests.differential.sides import tensorflow_set_to
from tests.support import weights


def run_keras(rng, side):
    keras = tf.keras
    layers = (
        lambda: keras.layers.Dense(4, rng.choice(["relu", "tanh", None])),
        lambda: keras.layers.BatchNormalization(),
        lambda: keras.layers.Dropout(0.3, seed=rng.randrange(100)),
    )
    with (
        tensorflow_set_to(control_flow_v2=rng.random() < 0.5),
        tf.Session(config=side.config(rng)) as session,
    ):
        keras.backend.set_session(session)
        try:
            hidden = [rng.choice(layers)() for _ in range(rng.randint(1, 3))]
            model = keras.Sequential([keras.Input([COLUMNS]), *hidden, keras.layers.Dense(1)])
            model.set_weights([abs(numbers(rng, array.shape)) for array in model.get_weights()])
            _use_keras_model(rng, side, model)
        finally:
            keras.backend.set_session(None)


def _use_keras_model(rng, side, model):
    x, y = numbers(rng, (12, COLUMNS), odd_share=0.2), numbers(rng, (12, 1))
    # With its default epsilon, Adam makes whole steps of a gradient that is only rounding noise.
    optimizer = rng.choice([tf.keras.optimizers.SGD(0.01), tf.keras.optimizers.Adam(epsilon=1e-3)])
    if rng.random() < 0.5:
        dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(3)
        inputs, targets = tf.data.make_one_shot_iterator(dataset).get_next()
        model.compile(optimizer, "mse", target_tensors=[targets])
        for _ in range(rng.randint(2, 5)):  # The fifth meets the end of the input.
            side.note("batch", rng.choice([model.train_on_batch, model.test_on_batch]), inputs)
    else:
        model.compile(optimizer, "mse", metrics=["mae"])
        side.note("fit", lambda: model.fit(x, y, 5, 2, verbose=0, shuffle=False).history)
        side.note("evaluate", model.evaluate, x, y, verbose=0)
    side.note("predict", model.predict, x)
    side.note("weights", model.get_weights)


def run_estimator(rng, side):
    seed, count = rng.randrange(2**32), rng.randint(3, 14)
    is_risky = rng.random() < 0.4
    rows = {
        "x": np.stack([numbers(rng, odd_share=0.03) for _ in range(count)]),
        "ids": np.stack([row_ids(rng, 0.05 * is_risky) for _ in range(count)]),
        "flags": [[rng.random() < 0.5, rng.random() < 0.5] for _ in range(count)],
    }

    def model_fn(features, mode):
        choices = random.Random(seed)
        model = Model(choices, features["ids"], tf.unstack(features["flags"]))
        kinds = {"is_risky": is_risky, "is_random": not is_risky}
        expressions = Expressions(choices, model, has_mode=False, adds=True, **kinds)
        arithmetic = Arithmetic(on_device=side.on_device)
        value = expressions.draw(3)(arithmetic, [data(features["x"])]).tensor
        loss = tf.reduce_mean(tf.tanh(value) * (features["x"] @ model.kernels[0]))
        # An Estimator refuses a loss that is NaN, but sees only the last one of a loop.
        shown = tf.where(tf.is_nan(loss), -1.0, loss)
        tf.summary.scalar("mean", tf.reduce_mean(features["x"]))
        step = training_step(choices, loss, [shown], tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=shown, train_op=step)

    settings = {"tf_random_seed": 1, "save_summary_steps": rng.choice([0, 2])}
    loop_size, folder = rng.choice([1, 2, 5, 100]), str(side.folder / "model")
    with tensorflow_set_to(control_flow_v2=rng.random() < 0.5):
        if side.on_device:
            config = NPURunConfig(model_dir=folder, iterations_per_loop=loop_size, **settings)
            estimator = NPUEstimator(model_fn, config=config)
        else:
            estimator = tf.estimator.Estimator(
                model_fn, config=tf.estimator.RunConfig(folder, **settings)
            )

        def input_fn():
            return tf.data.Dataset.from_tensor_slices(rows)

        for steps in rng.sample([None, rng.randint(1, 9)], rng.randint(1, 2)):
            side.note("train", lambda steps=steps: weights(estimator.train(input_fn, steps=steps)))
        side.note("evaluate", estimator.evaluate, input_fn)
