"""Small models and helpers that several test files share."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig

ModeKeys = tf.estimator.ModeKeys


def device_config(**parameters):
    """A ConfigProto with a hand-written NpuOptimizer entry, as scripts make it."""
    config = tf.ConfigProto()
    entry = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    for key, value in parameters.items():
        if isinstance(value, bool):
            entry.parameter_map[key].b = value
        elif isinstance(value, int):
            entry.parameter_map[key].i = value
        else:
            entry.parameter_map[key].s = str(value).encode()
    return config


def device_session(graph=None, **parameters):
    return tf.Session(graph=graph, config=device_config(**parameters))


def regression_data(rows=96):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4)).astype(np.float32)
    return x, x @ np.float32([[1], [-2], [0.5], [3]])


def batches(count=None):
    """An input function that gives `count` batches of 8 rows, or never ends."""

    def input_fn():
        dataset = tf.data.Dataset.from_tensor_slices(regression_data())
        dataset = dataset.repeat().batch(8, drop_remainder=True)
        return dataset if count is None else dataset.take(count)

    return input_fn


def regressor(body=None, optimizer=None):
    """A model function: `body`, one dense unit and a squared error."""

    def model_fn(features, labels, mode):
        hidden = features if body is None else body(features, mode == ModeKeys.TRAIN)
        output = tf.layers.dense(hidden, 1, name="head")
        if mode == ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"y": output})
        loss = tf.losses.mean_squared_error(labels, output)
        chosen = optimizer() if optimizer else tf.train.AdamOptimizer(0.01)
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            train_op = chosen.minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return model_fn


def npu_estimator(model_dir, model_fn=None, **options):
    config = NPURunConfig(model_dir=str(model_dir), tf_random_seed=1, **options)
    return NPUEstimator(model_fn or regressor(), config=config)


def stock_estimator(model_dir, model_fn=None):
    config = tf.estimator.RunConfig(str(model_dir), tf_random_seed=1)
    return tf.estimator.Estimator(model_fn or regressor(), config=config)


def weights(estimator):
    reader = tf.train.load_checkpoint(estimator.model_dir)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def assert_same_weights(actual, expected, tolerance=1e-6):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, tolerance, tolerance, err_msg=name)


class Watch(tf.train.SessionRunHook):
    """Records, for each run, the global step after it and the value of `fetch(run number)`."""

    def __init__(self, fetch=lambda run: ()):
        self.fetch, self.steps, self.values = fetch, [], []

    def before_run(self, run_context):
        return tf.train.SessionRunArgs(self.fetch(len(self.steps)))

    def after_run(self, run_context, run_values):
        self.steps.append(int(run_context.session.run("global_step:0")))
        self.values.append(run_values.results)


def watch_loss():
    return Watch(lambda run: tf.get_collection(tf.GraphKeys.LOSSES)[-1])


def outcome(function, *args, **kwargs):
    """The result, or the type of an ``OpError``. Any other error, as of a typo, is raised."""
    try:
        return function(*args, **kwargs)
    except tf.errors.OpError as error:
        return type(error)


def assert_as_stock(program, config=None, *, raises=(), **options):
    """Call `program` with a stock session and with the device's, and give the equal result.

    Only the errors in `raises` count as results, and one of them must then occur. Any other, such
    as that of a typo in `program`, fails the test.
    """
    on_device = device_config(**options)
    on_device.MergeFrom(config or tf.ConfigProto())

    def result_with(session):
        if not raises:
            return program(session)
        with pytest.raises(raises) as caught:
            program(session)
        return caught.type

    with tf.Session(config=config) as stock, tf.Session(config=on_device) as device:
        expected, actual = result_with(stock), result_with(device)
    np.testing.assert_equal(actual, expected)
    return expected


def ops_run_by(session, fetches, feeds=None):
    """Run, and give the types of the ops that it took."""
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(output_partition_graphs=True), metadata)
    return {node.op for part in metadata.partition_graphs for node in part.node}


@contextlib.contextmanager
def control_flow_v2():
    tf.enable_control_flow_v2()
    try:
        yield
    finally:
        tf.disable_control_flow_v2()


def _in_cond(layer, x):
    is_taken = tf.placeholder_with_default(True, [])
    return tf.cond(is_taken, lambda: layer(x), lambda: layer(x), name="choice")


def _in_loop(layer, x):
    body = lambda i, _: (i + 1, layer(x))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 1, body, (0, tf.zeros(x.shape)), name="loop")[1]


def _in_v2(wrap):
    return control_flow_v2()(lambda layer, x: wrap(layer, x))


def _in_function(layer, x):
    return tf.function(layer, autograph=False)(x)


#: Ways to compute ``layer(x)``, which has the shape of `x`, inside something.
ENCLOSURES = {
    "cond": _in_cond,
    "loop": _in_loop,
    "cond v2": _in_v2(_in_cond),
    "loop v2": _in_v2(_in_loop),
    "function": _in_function,
    "nested": lambda layer, x: _in_function(lambda y: _in_cond(layer, y), x),
}


def mostly_long(cases, quick):
    """Parameters of which ``make test`` runs the first `quick`."""
    return [
        pytest.param(case, marks=[pytest.mark.long] * (i >= quick)) for i, case in enumerate(cases)
    ]
