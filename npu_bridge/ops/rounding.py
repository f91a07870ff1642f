"""Rounding to 16 bits in NumPy: what the kernel in ``kernels/round_simd.cc`` does."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def largest(dtype: tf.DType) -> float:
    return float(dtype.max)


def round_to(values: Any, dtype: tf.DType) -> Floats:
    """Round to nearest, ties to even. What is too large becomes inf."""
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float32).astype(dtype.as_numpy_dtype).astype(np.float32)


def saturate_to(values: Any, dtype: tf.DType) -> tuple[Floats, bool]:
    """Round, but clamp finite values that are too large. Also returns whether there were any."""
    rounded = round_to(values, dtype)
    overflowed = np.isinf(rounded) & np.isfinite(values)
    if not overflowed.any():
        return rounded, False
    return np.where(overflowed, np.copysign(np.float32(largest(dtype)), rounded), rounded), True
