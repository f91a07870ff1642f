"""``tf.contrib.keras``, an older name of ``tf.keras``."""

from tf_keras.api._v1 import keras as _keras
from tf_keras.api._v1.keras import *  # noqa: F403

SUBMODULES = {"api.keras": _keras}
