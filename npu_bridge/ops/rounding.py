"""Rounding to 16 bits in NumPy: what the kernel in ``kernels/round_simd.cc`` does."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

Floats = NDArray[np.float32]
#: To round to float32 is to round to HF32, which has its range and 11 bits of mantissa.
HF32 = tf.float32
_HF32_LARGEST = float(np.uint32(0x7F7FF000).view(np.float32))


def largest(dtype: tf.DType) -> float:
    return _HF32_LARGEST if dtype == HF32 else float(dtype.max)


def round_to(values: Any, dtype: tf.DType) -> Floats:
    """Round to nearest, ties to even. What is too large becomes inf."""
    with np.errstate(all="ignore"):
        if dtype == HF32:
            fractions, exponents = np.frexp(np.asarray(values, np.float64))
            dropped = np.maximum(-125 - exponents, 0)  # Subnormals have fewer digits.
            digits = np.rint(np.ldexp(fractions, 12 - dropped))
            return np.asarray(np.ldexp(digits, exponents - 12 + dropped), np.float32)
        return np.asarray(values, np.float32).astype(dtype.as_numpy_dtype).astype(np.float32)


def saturate_to(values: Any, dtype: tf.DType) -> tuple[Floats, bool]:
    """Round, but clamp finite values that are too large. Also returns whether there were any."""
    rounded = round_to(values, dtype)
    overflowed = np.isinf(rounded) & np.isfinite(values)
    if not overflowed.any():
        return rounded, False
    return np.where(overflowed, np.copysign(np.float32(largest(dtype)), rounded), rounded), True
