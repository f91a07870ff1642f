"""The lines of ``tf.keras``. Those of Keras 2.2 are tested in a file that imports ``keras``."""

import re

import numpy as np
import pytest
import tensorflow as tf

X = np.random.RandomState(0).rand(8, 3).astype("float32")
Y = np.eye(2, dtype="float32")[np.arange(8) % 2]

pytestmark = pytest.mark.usefixtures("graph")


def classifier():
    model = tf.keras.Sequential([tf.keras.layers.Dense(2, "softmax", input_shape=(3,))])
    model.compile("sgd", "categorical_crossentropy", ["accuracy"])
    return model


def test_progress_lines_and_history(capsys):
    model = classifier()
    history = model.fit(X, Y, validation_data=(X, Y), verbose=2).history
    model.fit_generator(iter([(X, Y)] * 2), 2, workers=0)
    model.evaluate(X, Y)

    assert sorted(history) == ["acc", "loss", "val_acc", "val_loss"]
    output = re.sub(r"\d\.\d{4}(e.\d+)?|\d+[mu]?s\b", "N", capsys.readouterr().out)
    assert [
        line for line in output.replace("\b", "").splitlines() if re.match(r"(.)/\1", line)
    ] == [
        "8/8 - N - loss: N - acc: N - val_loss: N - val_acc: N",
        "2/2 [==============================] - N N/step - loss: N - acc: N",
        "8/8 [==============================] - N N/sample - loss: N - acc: N",
    ]


@pytest.mark.parametrize("verbose", [1, 2])
def test_evaluate_prints_what_it_returns(capsys, verbose):
    loss, accuracy = classifier().evaluate(X, Y, batch_size=3, verbose=verbose)
    printed = re.findall(r"loss: (\S+) - acc: ([\d.e+]+)", capsys.readouterr().out)[-1]
    assert [float(text) for text in printed] == pytest.approx([loss, accuracy], abs=1e-4)
