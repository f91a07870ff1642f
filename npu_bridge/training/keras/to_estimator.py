"""Turns a compiled Keras model into an `NPUEstimator`."""

from __future__ import annotations

import os
from contextlib import nullcontext
from typing import Any

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1 import internals
from npu_bridge.training import checkpoints
from npu_bridge.training.estimator import NPUEstimator
from npu_bridge.training.run_config import NPURunConfig


def model_to_npu_estimator(
    keras_model: Any = None,
    keras_model_path: str | os.PathLike[str] | None = None,
    custom_objects: dict[str, Any] | None = None,
    model_dir: str | os.PathLike[str] | None = None,
    checkpoint_format: str = "saver",
    config: NPURunConfig | None = None,
    job_start_file: str = "",
) -> NPUEstimator:
    """Convert as ``tf.keras.estimator.model_to_estimator`` does, keeping the model's weights."""
    if config is not None and not isinstance(config, NPURunConfig):
        raise ValueError(must_be("config", "an NPURunConfig", config))
    config = config or NPURunConfig()
    folder = model_dir or config.model_dir
    # The first rank writes the model's weights there, and the others find them.
    with checkpoints.locking(checkpoints.ensure_folder(folder)) if folder else nullcontext():
        stock = internals.keras_model_to_estimator(
            keras_model=keras_model,
            keras_model_path=keras_model_path and os.fspath(keras_model_path),
            custom_objects=custom_objects,
            model_dir=model_dir and os.fspath(model_dir),
            config=config,
            checkpoint_format=checkpoint_format,
        )
    model_fn, warm_start = internals.model_fn_and_warm_start(stock)
    return NPUEstimator(
        model_fn, config=stock.config, job_start_file=job_start_file, warm_start_from=warm_start
    )
