"""Puts Keras 2 behind ``tf.keras`` and ``tf.layers``, even if Keras 3 got there first."""

from __future__ import annotations

from tf_keras.api._v1 import keras as keras_v1
from tf_keras.api._v1.keras.__internal__.legacy import layers, rnn_cell
from tf_keras.api._v2 import keras as keras_v2

from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import api_modules


@patch(When.TENSORFLOW, "`tf.keras`, `tf.layers`", "Are Keras 2")
def install() -> None:
    keras_v1.__version__ = "2.2.4-tf"  # As in 1.15.
    v1_roots = api_modules.v1_roots()
    api_modules.bind(v1_roots, keras=keras_v1, layers=layers)
    api_modules.bind([root.nn for root in v1_roots], rnn_cell=rnn_cell)
    api_modules.bind(
        api_modules.v2_roots(),
        keras=keras_v2,
        losses=keras_v2.losses,
        metrics=keras_v2.metrics,
        optimizers=keras_v2.optimizers,
        initializers=keras_v2.initializers,
    )
