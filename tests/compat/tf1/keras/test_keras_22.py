"""Ways of writing that the standalone Keras 2.2 accepted."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import backend as K
from keras import layers

X = np.random.RandomState(0).rand(4, 3).astype("float32")
Y = np.ones((4, 2), "float32")


@pytest.fixture(autouse=True)
def fresh_keras():
    K.clear_session()
    yield
    K.clear_session()


def model_of(layer, optimizer="sgd"):
    inputs = keras.Input((3,))
    model = keras.Model(inputs, layer(inputs))
    model.compile(optimizer, "mse")
    return model


def test_a_model_takes_input_and_output():
    inputs = keras.Input((3,))
    model = keras.Model(input=inputs, output=layers.Dense(output_dim=2, init="ones")(inputs))
    np.testing.assert_allclose(model.predict(X), X @ np.ones((3, 2)), rtol=1e-6)


def test_a_subclassed_model_keeps_its_own_keywords():
    class Net(keras.Model):
        def __init__(self, input, output):
            super().__init__()
            self.sizes = input, output

    net = Net(input=3, output=2)
    assert (type(net), net.sizes) == (Net, (3, 2))


def test_old_keywords_make_the_third_number_a_kernel_size():
    old = layers.Convolution2D(8, 3, 5, border_mode="same", subsample=(2, 2), bias=False)
    assert (old.kernel_size, old.strides, old.padding) == ((3, 5), (2, 2), "same")
    assert not old.use_bias
    assert layers.Conv2D(nb_filter=8, nb_row=3, nb_col=5).kernel_size == (3, 5)
    new = tf.keras.layers.Conv2D(8, 3, 5, padding="same")
    assert (new.kernel_size, new.strides) == ((3, 3), (5, 5))


def test_a_keyword_under_both_names_is_refused():
    with pytest.raises(TypeError, match="border_mode is the old name of padding"):
        layers.MaxPooling2D(border_mode="same", padding="valid")


def test_fit_takes_nb_epoch():
    model = model_of(layers.Dense(2))
    assert model.fit(X, Y, nb_epoch=3, verbose=0).epoch == [0, 1, 2]
    batches = iter([(X, Y)] * 4)
    assert model.fit_generator(batches, 1, nb_epoch=2, nb_worker=0, verbose=0).epoch == [0, 1]


def test_the_private_list_of_layers_is_live():
    model = model_of(layers.Dense(2, name="head"))
    assert model._layers.pop().name == "head"
    assert [type(layer) for layer in model.layers] == [layers.InputLayer]


def test_a_subclass_may_have_its_own_list_of_layers():
    class Stack(layers.Layer):
        def __init__(self):
            super().__init__()
            self._layers = [layers.Dense(4), layers.Dense(2)]

        def call(self, x):
            for layer in self._layers:
                x = layer(x)
            return x

    assert len(model_of(Stack()).trainable_weights) == 4


def test_a_layer_can_be_renamed():
    model = model_of(layer := layers.Dense(2))
    layer.name = "renamed"
    assert model.get_layer("renamed") is layer


def test_a_layer_lists_its_trainable_weights_itself():
    class Affine(layers.Layer):
        def build(self, input_shape):
            self.kernel = self.add_weight((3, 2), initializer="zeros", name="kernel")
            self.offset = K.zeros(2)
            self.trainable_weights = [self.kernel]

        def call(self, x):
            return K.dot(x, self.kernel) + self.offset

    model_of(layer := Affine()).train_on_batch(X, Y)
    assert K.get_value(layer.kernel).all()
    assert not K.get_value(layer.offset).any()


def test_a_subclass_of_a_built_in_optimizer_writes_get_updates():
    class Sign(keras.optimizers.Adam):
        def get_updates(self, loss, params):
            self.weights = [self.iterations]
            pairs = zip(params, self.get_gradients(loss, params), strict=True)
            return [K.update_sub(weight, self.lr * K.sign(grad)) for weight, grad in pairs]

    model = model_of(layers.Dense(2, kernel_initializer="zeros"), Sign(learning_rate=0.25))
    model.train_on_batch(X, Y)
    np.testing.assert_array_equal(model.get_weights()[0], np.full((3, 2), 0.25))
    assert len(model.optimizer.get_weights()) == 1


def test_get_updates_takes_constraints():
    weight = K.variable(1.0)
    updates = keras.optimizers.SGD(learning_rate=0.25).get_updates([weight], [], weight**2)
    K.get_session().run(updates)
    assert K.get_value(weight) == 0.5


def test_network_is_the_class_of_a_functional_model():
    from keras.engine.network import Network
    from keras.engine.topology import Network as OlderNetwork

    assert Network is OlderNetwork
    assert isinstance(model_of(layers.Dense(2)), Network)


def test_three_numbers_are_a_kernel_under_keras_and_a_stride_under_tf_keras():
    import keras
    from keras.layers.convolutional import Convolution2D
    from tensorflow.python.keras.layers import Conv2D

    old, new = Convolution2D(8, 3, 5), Conv2D(8, 3, 5)
    assert (old.kernel_size, old.strides, new.strides) == ((3, 5), (1, 1), (5, 5))
    assert isinstance(new, keras.layers.Conv2D)
    assert keras.layers.deserialize(keras.layers.serialize(old)).get_config() == old.get_config()
    with pytest.raises(ValueError, match="padding is a keyword of Keras 2"):
        keras.layers.Conv2D(8, 3, 5, padding="same")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("fit(x, x)", "Epoch 1/1\n\n8/8 [=] - N N/step - loss: N\n"),
        (
            "fit(x, x, verbose=2, validation_data=(x, x))",
            "Train on 8 samples, validate on 8 samples\nEpoch 1/1\n - N - loss: N - val_loss: N\n",
        ),
        ("evaluate(x, x)", "\n8/8 [=] - N N/step\n"),
        ("evaluate(x, x, verbose=2)", ""),
        ("predict(x, verbose=1)", "\n8/8 [=] - N N/step\n"),
    ],
)
def test_progress_lines_are_those_of_keras_2_2_4(graph, capsys, call, expected):
    model = keras.Sequential([keras.layers.Dense(1, input_shape=(1,))])
    model.compile("sgd", "mse")
    eval(f"model.{call}", {"model": model, "x": np.ones((8, 1))})
    printed = re.sub("=+", "=", capsys.readouterr().out)
    assert re.sub(r"\d+\.\d{4}(e.\d+)?|\d+[mu]?s\b", "N", printed) == expected
