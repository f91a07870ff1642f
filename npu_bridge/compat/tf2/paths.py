"""Makes every import path of Keras 2.6 lead to the one Keras of ``tf.keras``."""

from __future__ import annotations

import sys

from tf_keras.api._v2 import keras

from npu_bridge.compat import imports, keras_paths
from npu_bridge.compat.patches import When, patch

_LEGACY = ("adadelta", "adagrad", "adam", "adamax", "gradient_descent", "nadam", "rmsprop")
#: The paths that Keras had in 2.6 and not in 1.15, in the form of `keras_paths.MOVED`.
_MOVED = {
    "initializers.initializers_v2": "initializers.initializers",
    "layers.dense_attention": "layers.attention layers.attention.base_dense_attention",
    "layers.einsum_dense": "layers.core.einsum_dense",
    "layers.multi_head_attention": "layers.attention.multi_head_attention",
    "layers.normalization_v2": "",
    "layers.preprocessing.image_preprocessing": "layers.preprocessing.image_preprocessing "
    "utils.image_utils",
    "layers.recurrent": "layers.rnn layers.rnn.rnn_utils layers.rnn.dropout_rnn_cell_mixin",
    "layers.recurrent_v2": "layers.rnn",
    "optimizer_v1": "optimizers.optimizer_v1",
    "optimizer_v2.utils": "optimizers.utils",
    **{f"optimizers.{name}_v2": f"optimizers.legacy.{name}" for name in _LEGACY},
    "premade": "",
    "premade.linear": "premade_models.linear",
    "premade.wide_deep": "premade_models.wide_deep",
    "preprocessing.dataset_utils": "utils.dataset_utils",
    "preprocessing.image_dataset": "utils.image_dataset",
    "preprocessing.text_dataset": "utils.text_dataset",
    "preprocessing.timeseries": "utils.timeseries_dataset",
    **{
        f"saving.{name}": f"saving.legacy.{name}"
        for name in ("model_config", "save", "saving_utils")
    },
    "utils.all_utils": "",
}
#: Python would load each of these a second time, without our changes.
_ATTRIBUTES = tuple(
    f"tensorflow{version}.{name}"
    for version in ("", ".compat.v1", ".compat.v2")
    for name in ("estimator", "initializers", "keras", "losses", "metrics", "optimizers")
)


class _Version2Module(keras_paths.KerasModule):
    _api = keras
    _moved = keras_paths.MOVED | _MOVED


@patch(When.TENSORFLOW_2, "`keras`, `tensorflow.python.keras`", "Are `tf.keras`")
def install() -> None:
    for package in _ATTRIBUTES:
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
            del sys.modules[name]
        imports.redirect(package, imports.attribute_of_parent)
    keras_paths.redirect(_Version2Module, _Version2Module)
    if not keras_paths.script_has_its_own_keras():
        imports.alias("keras.src", "tf_keras.src")  # For tensorflow_addons.
