"""Patches Estimator and its hooks to warn of dropped NPU options and of skipped steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine, log
from npu_bridge.base import diagnostics
from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.compat.tf1 import looping_hooks
from npu_bridge.training.estimator import NPUEstimator
from npu_bridge.training.run_config import NPURunConfig


@patch(
    When.DEVICE,
    "`Estimator.train`, `evaluate` and `predict`",
    "Warn of an `NPURunConfig` in a stock Estimator",
)
def install() -> None:
    for method in ("train", "evaluate", "predict"):
        wrap(tf.estimator.Estimator, method, _warn_of_npu_config)


@patch(
    When.DEVICE,
    "`MonitoredSession`, `SecondOrStepTimer`, and the hooks that log, count steps and profile",
    "On the device, [count a loop's steps](training.md#device-loops), and raise for a NaN loss "
    "before any hook saves",
)
def install_looping_hooks() -> None:
    looping_hooks.install(engine.device_session, _explain_skip)


def _warn_of_npu_config(
    stock: Callable[..., Any], estimator: Any, *args: Any, **kwargs: Any
) -> Any:
    if isinstance(estimator.config, NPURunConfig) and not isinstance(estimator, NPUEstimator):
        diagnostics.warn(
            diagnostics.Kind.STOCK_ESTIMATOR,
            f"{type(estimator).__name__} was given an NPURunConfig, and drops all of its NPU "
            "options, here and on a card. Only NPUEstimator reads them.",
            "Use NPUEstimator, or keras_to_npu.model_to_npu_estimator for a Keras model.",
        )
    return stock(estimator, *args, **kwargs)


def _explain_skip() -> None:
    log.warn_once(
        "Loss scaling is skipping steps whose gradients overflow, and the global step does "
        "not count them. That is usual while a high loss scale comes down."
    )
