"""Sessions and Estimator for a script of TensorFlow 2, in which ``tensorflow`` stays 2.x."""

from __future__ import annotations

import importlib.util
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat import imports, tf1, tf2
from npu_bridge.options import OPTIMIZER_NAME

_PACKAGE = "npu_device.compat.v1"
# This adapter lacks the loss scaling of the other.
_LEFT_OUT = {
    *("ExponentialUpdateLossScaleManager", "FixedLossScaleManager", "NPULossScaleOptimizer"),
    *("npu_loss_scale_manager", "npu_loss_scale_optimizer"),
}


class SessionConfigBuilder:
    """Adds an ``NpuOptimizer`` to a `ConfigProto`, or to a new one, and turns remapping off."""

    def __init__(self, config: tf.ConfigProto | None = None) -> None:
        self.session_config = tf.ConfigProto() if config is None else config
        rewrites = self.session_config.graph_options.rewrite_options
        rewrites.remapping = rewrites.OFF
        self.parameter_map = rewrites.custom_optimizers.add(name=OPTIMIZER_NAME).parameter_map


def enable_v1() -> None:
    """Turn version 2 behaviour off, and run sessions with an ``NpuOptimizer`` on the device."""
    importlib.import_module(f"{_PACKAGE}.estimator")
    tf.disable_v2_behavior()


def provide_modules() -> None:
    """Make ``npu_bridge``'s modules importable below ``npu_device.compat.v1``."""
    if not tf1.is_enabled():
        tf2.enable()  # They need Estimator and Keras 2.
        tf1.keep_version_2()
    imports.redirect(_PACKAGE, _view)


def _view(name: str) -> ModuleType | None:
    """Return a module that shows one of ``npu_bridge``, with ``tf`` as ``tf.compat.v1``."""
    if name == _PACKAGE or name.rpartition(".")[2] in _LEFT_OUT:
        return None
    spec = importlib.util.find_spec("npu_bridge" + name.removeprefix(_PACKAGE))
    if spec is None:
        return None
    real = importlib.import_module(spec.name)

    def find(attribute: str) -> Any:
        if attribute in _LEFT_OUT:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        member = getattr(real, attribute)
        return tf if attribute == "tf" else member

    view = ModuleType(name, real.__doc__)
    public = getattr(real, "__all__", [each for each in vars(real) if each[0] != "_"])
    vars(view).update(
        __getattr__=find, __all__=[each for each in public if each not in _LEFT_OUT], __path__=[]
    )
    return view
