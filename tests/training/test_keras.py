import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge import npu_init as npu
from tests.support import device_config, regression_data

X, Y = regression_data()


@pytest.fixture(autouse=True)
def fresh_keras():
    tf.keras.backend.clear_session()
    yield
    tf.keras.backend.clear_session()


def compiled(optimizer):
    layer = tf.keras.layers.Dense(1, input_shape=[4], kernel_initializer="ones", name="head")
    model = tf.keras.Sequential([layer])
    model.compile(optimizer, "mse")
    return model


def fit(optimizer, callbacks):
    model = compiled(optimizer)
    halve = tf.keras.callbacks.LearningRateScheduler(lambda epoch, lr: lr / 2)
    model.fit(X, Y, epochs=2, shuffle=False, verbose=0, callbacks=[halve, *callbacks])
    return model


@pytest.mark.parametrize("wrap", [npu.npu_keras_optimizer, npu.npu_distributed_optimizer_wrapper])
def test_fit_runs_on_the_device_and_the_wrappers_change_nothing(wrap, tmp_path):
    expected = fit(tf.keras.optimizers.Adam(0.1), []).get_weights()
    session = npu.npu_clear_session(device_config(session_device_id=3))
    memory = engine.device_session(session).device.memory
    model = fit(wrap(tf.keras.optimizers.Adam(0.1)), npu.npu_callbacks_append())
    assert memory.used > 0
    np.testing.assert_allclose(model.get_weights()[0], expected[0], rtol=1e-6)

    model.save(str(tmp_path / "model.h5"))
    loaded = tf.keras.models.load_model(str(tmp_path / "model.h5"))
    assert tf.keras.backend.get_value(loaded.optimizer.lr) == pytest.approx(0.025)
    assert loaded.train_on_batch(X, Y) == pytest.approx(model.train_on_batch(X, Y))
    np.testing.assert_allclose(loaded.get_weights()[0], model.get_weights()[0], rtol=1e-6)
    npu.close_session(session)
    assert memory.used == 0


def test_the_wrapper_takes_a_name():
    assert isinstance(npu.npu_distributed_optimizer_wrapper("sgd"), tf.keras.optimizers.SGD)


def test_keras_trains_with_loss_scaling():
    npu.set_keras_session_npu_config()
    manager = npu.ExponentialUpdateLossScaleManager(2**15, 1000)
    model = compiled(npu.NPULossScaleOptimizer(tf.train.GradientDescentOptimizer(0.1), manager))
    assert model.fit(X, Y, epochs=20, verbose=0).history["loss"][-1] < 1e-3


def test_model_to_npu_estimator_starts_from_the_models_weights_and_loops(tmp_path):
    model = compiled(tf.keras.optimizers.SGD(0.1))
    model.set_weights([np.full((4, 1), 2.0), np.zeros(1)])
    config = npu.NPURunConfig(iterations_per_loop=3)
    estimator = npu.keras_to_npu.model_to_npu_estimator(model, model_dir=tmp_path, config=config)
    assert isinstance(estimator, npu.NPUEstimator)
    estimator.train(lambda: tf.data.Dataset.from_tensors((X, Y)).repeat(), steps=6)
    for _ in range(6):
        model.train_on_batch(X, Y)
    np.testing.assert_allclose(
        estimator.get_variable_value("head/kernel"), model.get_weights()[0], rtol=1e-5
    )
