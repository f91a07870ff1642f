"""The expected names and lines are TensorFlow 1.15.5's."""

import importlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import backend as K

from npu_bridge import engine
from tests.support import device_config

X = np.random.RandomState(0).rand(8, 3).astype("float32")
Y = np.eye(2, dtype="float32")[[0, 1] * 4]


@pytest.fixture(autouse=True)
def fresh_keras():
    K.clear_session()
    yield
    K.clear_session()


def classifier(optimizer="sgd"):
    model = keras.Sequential([keras.layers.Dense(2, activation="softmax", input_shape=(3,))])
    model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy"])
    return model


@pytest.mark.parametrize(
    "backend",
    [
        "tensorflow.keras.backend",
        "tensorflow.python.keras.backend",
        "keras.backend",
        "keras.backend.tensorflow_backend",
    ],
)
def test_fit_uses_the_session_set_through_any_name(backend):
    engine.install()
    session = tf.Session(config=device_config(session_device_id=3))
    importlib.import_module(backend).set_session(session)
    model = classifier()
    before = model.get_weights()[0]
    model.fit(X, Y, verbose=0)

    assert not np.array_equal(session.run(model.weights[0]), before)
    assert engine.device_session(session).device.id == 3
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        model.fit(X, Y, verbose=0)


@pytest.mark.parametrize("root", ["keras", "tensorflow.python.keras"])
@pytest.mark.parametrize(
    ("path", "name", "public"),
    [
        ("engine", "Model", "models"),
        ("engine.topology", "Layer", "layers"),
        ("layers.advanced_activations", "LeakyReLU", "layers"),
        ("layers.convolutional", "UpSampling2D", "layers"),
        ("layers.core", "Flatten", "layers"),
        ("layers.merge", "add", "layers"),
        ("layers.normalization", "BatchNormalization", "layers"),
        ("layers.recurrent", "LSTM", "layers"),
        ("optimizers", "Adam", "optimizers"),
        ("utils.generic_utils", "get_custom_objects", "utils"),
        ("utils.np_utils", "to_categorical", "utils"),
    ],
)
def test_old_paths_give_the_members_of_tf_keras(root, path, name, public):
    names = {"tf": tf}
    exec(f"from {root}.{path} import *", names)
    assert names[name] is getattr(getattr(tf.keras, public), name)
    assert names["tf"] is tf


@pytest.mark.filterwarnings("ignore:The `lr` argument")
def test_an_optimizer_takes_lr_and_decay():
    config = keras.optimizers.Adam(lr=0.5, decay=0.25).get_config()
    assert (config["learning_rate"], config["decay"]) == (0.5, 0.25)


def test_an_optimizer_that_writes_get_updates_trains():
    class Descent(keras.optimizers.Optimizer):
        def __init__(self):
            super().__init__()
            self.lr = K.variable(0.01)

        def get_updates(self, loss, params):
            pairs = zip(params, self.get_gradients(loss, params), strict=True)
            return [K.update(param, param - self.lr * gradient) for param, gradient in pairs]

    mine, stock = classifier(Descent()), classifier(keras.optimizers.SGD(0.01))
    stock.set_weights(mine.get_weights())
    for model in (mine, stock):
        model.train_on_batch(X, Y)
        assert isinstance(model.optimizer, keras.optimizers.Optimizer)
    np.testing.assert_allclose(mine.get_weights()[0], stock.get_weights()[0], atol=1e-7)


def test_subclasses_find_the_private_members_of_1_15():
    class Shifted(tf.layers.BatchNormalization):
        def _moments(self, inputs, reduction_axes, keep_dims):
            mean, variance = super()._moments(inputs, reduction_axes, keep_dims=keep_dims)
            return mean - 1, variance + 1

    class Doubled(keras.layers.Conv2D):
        def call(self, inputs):
            return self._convolution_op(inputs, 2 * self.kernel)

    doubled = Doubled(1, 2, kernel_initializer="ones").apply(tf.ones([1, 2, 2, 1]))
    shifted = Shifted(fused=False, epsilon=0)(tf.ones([2, 1]), training=True)
    assert doubled._keras_shape == (1, 1, 1, 1)
    K.get_session().run(tf.global_variables_initializer())
    assert K.eval(doubled).item() == 8
    np.testing.assert_allclose(K.eval(shifted), 1, rtol=1e-6)


def test_recurrent_weights_are_named_after_the_layer():
    layer = keras.layers.GRU(2, name="gru")
    layer(keras.Input((4, 3)))
    assert [w.name for w in layer.weights] == [
        f"gru/{name}:0" for name in ("kernel", "recurrent_kernel", "bias")
    ]


def test_predictions_by_class_and_in_parts():
    model = classifier()
    scores = model.predict(X)
    np.testing.assert_equal(model.predict_classes(X), scores.argmax(1))
    np.testing.assert_allclose(keras.utils.multi_gpu_model(model, 3).predict(X), scores, rtol=1e-6)


def test_theano_kernels_are_mirrored():
    model = keras.Sequential([keras.layers.Conv1D(1, 3, use_bias=False, input_shape=(3, 1))])
    model.set_weights([np.arange(3.0).reshape(3, 1, 1)])
    keras.utils.layer_utils.convert_all_kernels_in_model(model)
    assert list(model.get_weights()[0].ravel()) == [2, 1, 0]


@pytest.mark.parametrize(
    ("loss_scale", "expected"),
    [(128, 128), ("dynamic", 2**15), (lambda: tf.train.experimental.DynamicLossScale(8), 8)],
)
def test_the_experimental_loss_scale_optimizer(loss_scale, expected):
    loss_scale = loss_scale() if callable(loss_scale) else loss_scale
    wrap = tf.keras.mixed_precision.experimental.LossScaleOptimizer
    assert wrap(keras.optimizers.SGD(), loss_scale).initial_scale == expected


def test_standalone_keras_has_its_own_resnet50(graph):
    from keras.applications.resnet50 import ResNet50

    assert ResNet50(False, None, input_shape=(32, 32, 3)).get_layer("res2a_branch2a")


def test_a_model_takes_another_length_than_it_was_built_for(graph):
    x = tf.keras.Input([12, 4])
    model = tf.keras.Model(x, tf.keras.layers.Dense(3)(x))
    assert model(tf.ones([2, 5, 4])).shape.as_list() == [2, 5, 3]
