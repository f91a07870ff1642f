"""The other names of TensorFlow 2.6, its version, and ``tensorflow_addons``."""

from __future__ import annotations

import warnings

import tensorflow as tf
from tf_keras.api._v2 import keras

from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1.behaviour import report_version


@patch(When.TENSORFLOW_2, "`tensorflow`, `tf.keras`", "Have the names and the version of 2.6")
def install() -> None:
    report_version("2.6.5")
    keras.__version__ = "2.6.0"
    for name in ("DynamicLossScale", "FixedLossScale", "LossScale"):
        setattr(tf.train.experimental, name, getattr(tf.compat.v1.train.experimental, name))
    tf.mixed_precision = tf.compat.v1.mixed_precision
    # Its two notices say that it has ended, and that it does not know this TensorFlow.
    warnings.filterwarnings("ignore", module=r"tensorflow_addons\.utils\.(ensure_tf|tfa_eol)")
