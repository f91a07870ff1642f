"""Each wrapper, through each way to save and load: a resumed job ends where an unbroken one "
"does."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import npu_init as npu
from npu_bridge.distributed import collectives
from npu_bridge.optimizers import NPUAdamWOptimizer

X, Y = np.float32([[1, 2, 3], [0, -1, 1]]), np.float32([[1], [-1]])
RELEASED = Path(__file__).with_name("format_1")


def scale():
    """It changes every third step, so its counter matters too."""
    return npu.ExponentialUpdateLossScaleManager(2.0, 3)


def adam():
    return tf.train.AdamOptimizer(0.1)


KERAS = {
    "KerasDistributeOptimizer": lambda: npu.npu_keras_optimizer(tf.keras.optimizers.Adam(0.1)),
    "wrapper": lambda: npu.npu_distributed_optimizer_wrapper(tf.keras.optimizers.Adam(0.1)),
}
TF_TRAIN = {
    "NPUDistributedOptimizer": lambda: npu.NPUDistributedOptimizer(adam()),
    "wrapper of tf.train": lambda: npu.npu_distributed_optimizer_wrapper(adam()),
    "NPULossScaleOptimizer": lambda: npu.NPULossScaleOptimizer(adam(), scale()),
    "NPUOptimizer": lambda: npu.NPUOptimizer(adam(), scale(), True, True),
    "NPUAdamWOptimizer": lambda: npu.NPUDistributedOptimizer(NPUAdamWOptimizer(0.1, 0.1)),
}
WRAPPERS = KERAS | TF_TRAIN


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    tf.keras.backend.clear_session()


def compiled(wrapper):
    npu.npu_clear_session()
    dense = tf.keras.layers.Dense(1, input_shape=(3,), kernel_initializer="ones")
    model = tf.keras.Sequential([dense])
    model.compile(WRAPPERS[wrapper](), "mse")
    return model


def trained(model, steps):
    """The weights, and the loss scale if there is one."""
    for _ in range(steps):
        model.train_on_batch(X, Y)
    scales = [v for v in tf.global_variables() if v.op.name.endswith("loss_scale")]
    return [*model.get_weights(), *tf.keras.backend.batch_get_value(scales)]


def by_weights(model, wrapper, steps_before=0):
    model.save_weights("saved/weights")
    resumed = compiled(wrapper)
    trained(resumed, steps_before)
    resumed.load_weights("saved/weights")
    return resumed


def by_weights_into_a_trained_model(model, wrapper):
    return by_weights(model, wrapper, 1)


def by_object_checkpoint(model, wrapper):
    path = tf.train.Checkpoint(model=model).save("saved/ckpt", tf.keras.backend.get_session())
    resumed = compiled(wrapper)
    trained(resumed, 1)
    status = tf.train.Checkpoint(model=resumed).restore(path)
    status.assert_consumed().run_restore_ops(tf.keras.backend.get_session())
    return resumed


def by_saver(model, wrapper):
    path = tf.train.Saver().save(tf.keras.backend.get_session(), "saved/ckpt")
    resumed = compiled(wrapper)
    trained(resumed, 1)
    tf.train.Saver().restore(tf.keras.backend.get_session(), path)
    return resumed


def by_h5(model, wrapper, path="model.h5", save_format="h5"):
    model.save(path, save_format=save_format)
    npu.npu_clear_session()
    return tf.keras.models.load_model(path)


def by_saved_model(model, wrapper):
    return by_h5(model, wrapper, "model", "tf")


WITH_A_BUILT_MODEL = [by_weights, by_weights_into_a_trained_model, by_object_checkpoint, by_saver]
TABLE = [
    pytest.param(wrapper, way, marks=[pytest.mark.long] * ((row + column) % 2))
    for row, wrapper in enumerate(WRAPPERS)
    for column, way in enumerate(WITH_A_BUILT_MODEL)
]
# Keras writes no tf.train optimizer to these, wrapped or not, and says so.
TABLE += [(wrapper, way) for wrapper in KERAS for way in (by_h5, by_saved_model)]


@pytest.mark.parametrize(("wrapper", "way"), TABLE)
def test_keras_resumes(wrapper, way):
    expected = trained(compiled(wrapper), 9)
    model = compiled(wrapper)
    trained(model, 2)
    model = way(model, wrapper)
    trained(model, 2)
    np.testing.assert_equal(trained(way(model, wrapper), 5), expected)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_estimator_resumes(wrapper):
    def model_fn(features, mode):
        loss = tf.reduce_mean(
            (tf.keras.layers.Dense(1, kernel_initializer="ones")(features) - Y) ** 2
        )
        optimizer, step = WRAPPERS[wrapper](), tf.train.get_global_step()
        if wrapper in KERAS:
            optimizer.iterations = step
            train_op = tf.group(optimizer.get_updates(loss, tf.trainable_variables()))
        else:
            train_op = optimizer.minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    def variables(folder, *runs):
        for steps in runs:
            estimator = npu.NPUEstimator(model_fn, folder, npu.NPURunConfig())
            estimator.train(lambda: tf.constant(X), steps=steps)
        return {name: estimator.get_variable_value(name) for name in estimator.get_variable_names()}

    np.testing.assert_equal(variables("resumed", 2, 5), variables("unbroken", 7))


def by_config(model, wrapper):
    """As Keras copies an optimizer for an Estimator."""
    optimizer = model.optimizer
    model.compile(type(optimizer).from_config(optimizer.get_config()), "mse")
    return model


@pytest.mark.parametrize("way", [by_h5, by_saved_model, by_config])
@pytest.mark.parametrize("wrapper", KERAS)
def test_a_loaded_optimizer_still_averages(wrapper, way, monkeypatch):
    model = way(way(compiled(wrapper), wrapper), wrapper)
    monkeypatch.setenv("RANK_SIZE", "2")
    monkeypatch.setenv("RANK_ID", "0")
    model.optimizer.get_updates(model.total_loss, model.trainable_weights)
    graph = tf.get_default_graph()
    assert collectives.kinds_in(graph) == {"allreduce"}
    assert sum(op.name.endswith("HcomAllReduce") for op in graph.get_operations()) == 1


def test_the_wrappers_model_loads_without_this_package(run_python):
    model = compiled("wrapper")
    trained(model, 2)
    model.save("model.h5")
    source = (
        "import tf_keras; print(int(tf_keras.models.load_model('model.h5').optimizer.iterations))"
    )
    assert run_python(source).stdout == "2\n"


@pytest.mark.parametrize("wrapper", ["KerasDistributeOptimizer", "NPULossScaleOptimizer"])
def test_what_the_first_release_saved_loads(wrapper):
    """The files are of two steps of `compiled`."""
    expected = trained(compiled(wrapper), 2)[:2]
    model = compiled(wrapper)
    model.load_weights(str(RELEASED / wrapper))
    np.testing.assert_allclose(model.get_weights()[0], expected[0], 1e-6)
    if wrapper in KERAS:
        expected = trained(compiled(wrapper), 5)
        loaded = tf.keras.models.load_model(RELEASED / f"{wrapper}.h5")
        np.testing.assert_allclose(trained(loaded, 3)[0], expected[0], 1e-6)
