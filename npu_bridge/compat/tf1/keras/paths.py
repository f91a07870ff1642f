"""Keras's old import paths for TensorFlow 1, where ``keras`` differs a little from ``tf.keras``."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from tf_keras.api._v1 import keras as api

from npu_bridge.compat import keras_paths
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1.keras import names as keras_names
from npu_bridge.compat.tf1.keras import progress
from npu_bridge.compat.tf1.keras.arguments import StandaloneConv2D

#: The modules that differ between Keras 2.2 and ``tf.keras``: in ``Conv2D``, or in their models.
_STANDALONE = re.compile(
    r"(layers(\.convolutional)?)|models|engine(\.training|\.sequential)?|applications(\.\w+)?|"
)

_MODELS = ("Model", "Sequential", "load_model", "model_from_config", "model_from_json")


class _Version1Module(keras_paths.KerasModule):
    _api = api


class _StandaloneModule(_Version1Module):
    """A module of Keras 2.2 that differs from that of ``tf.keras``."""

    @classmethod
    def _at(cls, path: str) -> keras_paths.KerasModule:
        return super()._at(path) if _STANDALONE.fullmatch(path) else _Version1Module._at(path)

    def __getattr__(self, name: str) -> Any:
        if name in _MODELS or (self._path.startswith("applications") and name[:1].isupper()):
            progress.record_standalone_user(sys._getframe(1))
        member = super().__getattr__(name)
        if name == "ResNet50":
            return _standalone_resnet50
        return StandaloneConv2D if member is api.layers.Conv2D else member


def _standalone_resnet50(*args: Any, **kwargs: Any) -> Any:
    """Build Keras 2.2's ResNet50, whose weight files have other layer names than today's."""
    parts = {name: _Version1Module._at(name) for name in ("backend", "layers", "models", "utils")}
    return importlib.import_module("keras_applications.resnet50").ResNet50(*args, **parts | kwargs)


@patch(When.TENSORFLOW_1, "`keras`, `tensorflow.python.keras`", "Are `tf.keras`")
def install() -> None:
    for kind in (_Version1Module, _StandaloneModule):
        keras_names.add_to_standalone(kind._at(""))
    keras_paths.redirect(_Version1Module, _StandaloneModule)
