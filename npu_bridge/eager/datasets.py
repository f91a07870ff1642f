"""Transforms for ``Dataset.apply`` that a card runs on its own cores, and the host runs here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v2 as tf

from npu_bridge.options.rules import Choice, Integer

Transform = Callable[[tf.data.Dataset], tf.data.Dataset]


def map(
    map_func: Callable[..., Any],
    num_parallel_calls: int | None = None,
    deterministic: bool | None = None,
    num_parallel_npu: int = 28,
    output_device: str = "cpu",
) -> Transform:
    """Return the transform that calls ``Dataset.map``. The last two arguments have no effect."""
    Integer(1).check("num_parallel_npu", num_parallel_npu)
    Choice("cpu", "npu").check("output_device", output_device)
    return lambda dataset: dataset.map(map_func, num_parallel_calls, deterministic)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
    num_parallel_npu: int = 28,
    output_device: str = "cpu",
) -> Transform:
    """Return the transform that maps, as `map` does, and then batches."""
    if num_parallel_calls is None:
        num_parallel_calls = batch_size * (num_parallel_batches or 1)
    mapped = map(map_func, num_parallel_calls, None, num_parallel_npu, output_device)
    return lambda dataset: mapped(dataset).batch(batch_size, drop_remainder)
