"""Makes Keras's ``Dropout`` layers use the device's dropout in graphs."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.patches import When, patch
from npu_bridge.ops.layers.dropout import dropout

_stock_call = tf.keras.layers.Dropout.call


def dropout_call(self: Any, inputs: Any, training: Any = None) -> tf.Tensor:
    if tf.executing_eagerly():
        return _stock_call(self, inputs, training)
    return tf.keras.backend.in_train_phase(
        lambda: dropout(inputs, 1 - self.rate, self._get_noise_shape(inputs), self.seed),
        lambda: tf.identity(inputs),
        training,
    )


@patch(
    When.ASKED,
    "Keras's `Dropout.call`, by importing `npu_convert_dropout`",
    "Uses the device's dropout",
)
def install() -> None:
    tf.keras.layers.Dropout.call = dropout_call
