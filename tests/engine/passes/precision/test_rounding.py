import functools

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.ops import native, rounding

TYPES = [np.float16, ml_dtypes.bfloat16]


def hard_cases(dtype):
    """Every value of `dtype`, each midpoint between two, its neighbours, and random bits."""
    with np.errstate(all="ignore"):
        exact = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)
        half_step = 1 << (22 - ml_dtypes.finfo(dtype).nmant)
        between = ((exact[:-1].astype(np.float64) + exact[1:]) / 2).astype(np.float32)
    ties = np.concatenate([between.view(np.uint32), exact.view(np.uint32) + half_step])
    noise = np.random.default_rng(0).integers(0, 2**32, 200_003, dtype=np.uint32)
    return np.concatenate([exact.view(np.uint32), ties, ties - 1, ties + 1, noise]).view(np.float32)


def assert_same_bits(actual, expected):
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), is_nan)
    np.testing.assert_array_equal(
        actual.view(np.uint32)[~is_nan], expected.view(np.uint32)[~is_nan]
    )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("variant", [*native.variants(), "numpy"])
def test_rounding_is_bit_exact_and_saturates(variant, dtype, request):
    values = hard_cases(dtype)
    with np.errstate(all="ignore"):
        expected = values.astype(dtype).astype(np.float32)
    too_large = np.isinf(expected) & np.isfinite(values)
    assert too_large.any()
    expected[too_large] = np.sign(values[too_large]) * float(ml_dtypes.finfo(dtype).max)

    if variant == "numpy":
        actual, _ = rounding.saturate_to(values, tf.as_dtype(dtype))
    else:
        request.addfinalizer(functools.partial(native.set_variant, native.variant()))
        native.set_variant(variant)
        x = tf.placeholder(tf.float32)
        actual = tf.Session().run(native.ops_or_warn().npu_round(x, dtype), {x: values})
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("variant", native.variants())
def test_the_kernel_rounds_to_hf32_as_numpy_does(variant, request):
    request.addfinalizer(functools.partial(native.set_variant, native.variant()))
    native.set_variant(variant)
    noise = np.random.default_rng(0).integers(0, 2**32, 100_003, dtype=np.uint32)
    ends = np.uint32([0x7F7FFFFF, 0x7F800000, 0x7F800001, 0xFFFFFFFF, 0x800, 0x1800])
    values = np.concatenate([noise, noise >> 12 << 12 | 0x800, ends]).view(np.float32)
    x = tf.placeholder(tf.float32)
    actual = tf.Session().run(native.ops_or_warn().npu_clamp(x, rounding.HF32), {x: values})
    assert_same_bits(actual, rounding.saturate_to(values, rounding.HF32)[0])
