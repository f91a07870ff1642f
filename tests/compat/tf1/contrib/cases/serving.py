"""Predictors, experiments, and the modules that a model or two use."""

import os

import numpy as np
import tensorflow as tf

from .support import case, digest, names, noise, outcome, run


def model_fn(features, labels, mode):
    y = features["x"] * tf.get_variable("w", initializer=1.0)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.reduce_mean((y - labels) ** 2)
    optimizer = tf.contrib.estimator.TowerOptimizer(tf.train.GradientDescentOptimizer(0.1))
    step = optimizer.minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)


def input_fn():
    return {"x": tf.constant([1.0, 2.0])}, tf.constant([3.0, 6.0])


def receiver():
    features = {"x": tf.placeholder(tf.float32, [None])}
    return tf.estimator.export.ServingInputReceiver(features, features)


@case
def experiment_and_predictors(folder):
    from tensorflow.contrib import learn, predictor

    estimator = tf.estimator.Estimator(tf.contrib.estimator.replicate_model_fn(model_fn), folder)
    strategy = learn.utils.saved_model_export_utils.make_export_strategy(receiver)
    hooks = learn.monitors.replace_monitors_with_hooks([tf.train.SessionRunHook()], estimator)
    metrics, (export,) = learn.Experiment(
        estimator, input_fn, input_fn, None, 3, 1, hooks, export_strategies=[strategy]
    ).train_and_evaluate()
    loaded = predictor.from_saved_model(export)
    return [
        metrics,
        os.path.relpath(os.path.dirname(export.decode()), folder),
        loaded({"x": [2.0]}),
        predictor.from_estimator(estimator, receiver)({"x": [2.0]}),
        [sorted(loaded.feed_tensors), sorted(loaded.fetch_tensors)],
        outcome(loaded, {"z": [2.0]}),
    ]


@case
def functional_rnns(folder):
    x, lengths = tf.constant(noise(2, 4, 3)), tf.constant([4, 2])
    with tf.variable_scope("m"):
        cells = [tf.nn.rnn_cell.GRUCell(2) for _ in range(3)]
        one = tf.contrib.recurrent.functional_rnn(cells[0], x, lengths, dtype=tf.float32)
        two = tf.contrib.recurrent.bidirectional_functional_rnn(
            *cells[1:], x, dtype=tf.float32, sequence_length=lengths
        )
    with tf.Session() as session:
        for seed, variable in enumerate(tf.global_variables()):
            variable.load(noise(*variable.shape.as_list(), seed=seed))
        values = tf.nest.flatten(session.run([one, two]))
    return [names(tf.global_variables()), [digest(value) for value in values]]


@case
def differential_equations(folder):
    y0, t = tf.constant([1.0, 0.5], tf.float64), np.array([0, 0.3, 1, 2.5])

    def pendulum(y, t):
        return tf.stack([y[1], t / 10 - tf.sin(y[0])])

    solutions = [
        tf.contrib.integrate.odeint(pendulum, y0, t),
        tf.contrib.integrate.odeint_fixed(pendulum, y0, t),
        tf.contrib.integrate.odeint_fixed(pendulum, y0, t, 0.2, "midpoint"),
    ]
    return run([solutions, [tf.gradients(y[-1], y0) for y in solutions[1:]]])


@case
def masks(folder):
    from tensorflow.contrib.model_pruning.python import pruning

    masked = pruning.apply_mask(tf.Variable(noise(2, 2), name="w"), "layer")
    kept = [pruning.get_masks(), pruning.get_thresholds(), pruning.get_weights()]
    return [masked.name, [names(group) for group in kept], run(masked)]


@case
def projector_config(folder):
    from tensorflow.contrib.tensorboard.plugins import projector

    config = projector.ProjectorConfig()
    config.embeddings.add().tensor_name = "words"
    projector.visualize_embeddings(tf.summary.FileWriter(folder), config)
    return tf.gfile.Open(os.path.join(folder, "projector_config.pbtxt")).read()


@case
def profile_context(folder):
    total = tf.reduce_sum(tf.random_uniform([4]), name="total")
    options = tf.profiler.ProfileOptionBuilder(tf.profiler.ProfileOptionBuilder.time_and_memory())
    with tf.contrib.tfprof.ProfileContext(folder, [1], [2]) as context, tf.Session() as session:
        context.add_auto_profiling("op", options.with_empty_output().build(), [3])
        for _ in range(5):
            session.run(total)
    return [os.listdir(folder), list(context.get_profiles("op"))]
