"""Changes of hue, saturation and value, made in YIQ space, where they are linear."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ["adjust_hsv_in_yiq", "random_hsv_in_yiq"]

_RGB_TO_YIQ = np.array(
    [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]], np.float32
)
_YIQ_TO_RGB = np.linalg.inv(_RGB_TO_YIQ)


def adjust_hsv_in_yiq(
    image: Any,
    delta_hue: Any = 0,
    scale_saturation: Any = 1,
    scale_value: Any = 1,
    name: str | None = None,
) -> tf.Tensor:
    """Rotate the hue of an RGB `image` by `delta_hue` radians, and scale the other two."""
    with tf.name_scope(name, "adjust_hsv_in_yiq", [image]):
        image = tf.convert_to_tensor(image)
        hue, saturation, value = (
            tf.cast(each, tf.float32) for each in (delta_hue, scale_saturation, scale_value)
        )
        cos, sin = saturation * tf.cos(hue), saturation * tf.sin(hue)
        change = value * tf.convert_to_tensor([[1.0, 0.0, 0.0], [0.0, cos, -sin], [0.0, sin, cos]])
        matrix = tf.matmul(_YIQ_TO_RGB, change) @ _RGB_TO_YIQ
        pixels = tf.image.convert_image_dtype(image, tf.float32)
        changed = tf.tensordot(pixels, matrix, [[-1], [1]])
        changed.set_shape(image.shape)
        return tf.image.convert_image_dtype(changed, image.dtype)


def random_hsv_in_yiq(
    image: Any,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | None = None,
) -> tf.Tensor:
    if max_delta_hue < 0:
        raise ValueError(f"max_delta_hue must not be negative, got {max_delta_hue}.")
    scales = {
        "saturation": (lower_saturation, upper_saturation),
        "value": (lower_value, upper_value),
    }
    for what, (low, high) in scales.items():
        if not 0 <= low <= high:
            raise ValueError(f"0 <= lower_{what} <= upper_{what} must hold, got {low} and {high}.")
    hue, saturation, value = (
        low if low == high else tf.random.uniform([], low, high, seed=seed)
        for low, high in [(-max_delta_hue, max_delta_hue), *scales.values()]
    )
    return adjust_hsv_in_yiq(image, hue, saturation, value)
