"""Runs tensorflow-estimator 2.15, the last release, on a TensorFlow that has dropped it."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.util import tf_export

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import api_modules

_PACKAGE = "tensorflow_estimator.python.estimator"
_TPU_OPTIMIZERS = (
    "Adagrad",
    "Adam",
    "Ftrl",
    "Momentum",
    "ProximalAdagrad",
    "RMSProp",
    "StochasticGradientDescent",
)


@patch(When.TENSORFLOW, "`tf.estimator`", "Is Estimator 2.15, with the TensorFlow modules it needs")
def install() -> None:
    _restore_export_tables()
    _restore_removed_modules()
    v1_api = importlib.import_module(f"{_PACKAGE}.api._v1.estimator")
    v2_api = importlib.import_module(f"{_PACKAGE}.api._v2.estimator")
    api_modules.bind(api_modules.v1_roots(), estimator=v1_api)
    api_modules.bind(api_modules.v2_roots(), estimator=v2_api)
    _keep_v2_names()


def _restore_export_tables() -> None:
    names = tf_export._Attributes
    tf_export.ESTIMATOR_API_NAME = "estimator"
    tf_export.API_ATTRS["estimator"] = names("_estimator_api_names", "_estimator_api_constants")
    tf_export.API_ATTRS_V1["estimator"] = names(
        "_estimator_api_names_v1", "_estimator_api_constants_v1"
    )


def _init_run_config(config: Any, tf_config: dict[str, Any]) -> None:
    config._distribute_coordinator_mode = None
    config._init_distributed_setting_from_environment_var(tf_config)
    config._maybe_overwrite_session_config_for_distributed_training()


class _TpuEmbeddingParameters:
    def __init__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} configures TPU embeddings, which TensorFlow has removed."
        )


def _restore_removed_modules() -> None:
    imports.provide(
        "tensorflow.python.distribute.estimator_training",
        init_run_config=_init_run_config,
        should_run_distribute_coordinator=lambda config: False,
    )
    # Estimator imports these three, but uses them only on a TPU.
    names = [f"{optimizer}Parameters" for optimizer in _TPU_OPTIMIZERS]
    parameters = {name: type(name, (_TpuEmbeddingParameters,), {}) for name in names}
    imports.provide("tensorflow.python.tpu.tpu_embedding", **parameters)
    imports.provide("tensorflow.python.tpu.tpu_embedding_gradient")
    imports.provide("tensorflow.python.tpu.session_support")


def _keep_v2_names() -> None:
    """Point ``tf`` at ``compat.v2`` inside Estimator and Keras, which expect version 2."""
    importlib.import_module(f"{_PACKAGE}.keras_lib")  # Otherwise loaded on first use.
    v2 = tf.compat.v2
    for name, module in list(sys.modules.items()):
        if name.startswith((_PACKAGE, "tf_keras.")) and vars(module).get("tf") is tf:
            vars(module)["tf"] = v2
