"""Says what is wrong where TensorFlow would say nothing, or blame something else."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base import diagnostics
from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.engine.observers import skips
from npu_bridge.training.estimator import NPUEstimator
from npu_bridge.training.run_config import NPURunConfig


@patch(
    When.DEVICE,
    "`Estimator.train`, `evaluate` and `predict`, TensorFlow's logger",
    "Warn of an `NPURunConfig` in a stock Estimator, and explain skipped steps",
)
def install() -> None:
    for method in ("train", "evaluate", "predict"):
        wrap(tf.estimator.Estimator, method, _heed_config)
    tf.get_logger().addFilter(_is_true_of_the_global_step)


def _heed_config(stock: Callable[..., Any], estimator: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(estimator.config, NPURunConfig) and not isinstance(estimator, NPUEstimator):
        diagnostics.warn(
            diagnostics.Kind.STOCK_ESTIMATOR,
            f"{type(estimator).__name__} was given an NPURunConfig, and drops all of its NPU "
            "options, here and on a card. Only NPUEstimator reads them.",
            "Use NPUEstimator, or keras_to_npu.model_to_npu_estimator for a Keras model.",
        )
    return stock(estimator, *args, **kwargs)


def _is_true_of_the_global_step(record: logging.LogRecord) -> bool:
    is_blame = str(record.msg).startswith("It seems that global step") and skips.has_just_skipped()
    if is_blame:
        log.warn_once(
            "Loss scaling is skipping steps whose gradients overflow, and the global step does "
            "not count them. That is usual while a high loss scale comes down."
        )
    return not is_blame
