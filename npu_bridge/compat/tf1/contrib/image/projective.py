"""Projective transforms of images.

A transform is the first eight entries of a 3x3 matrix whose last is 1. It takes a point (x, y)
of the output to the point of the input that is shown there.
"""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.image_ops import flat_transforms_to_matrices, matrices_to_flat_transforms
from tf_keras.src.layers.preprocessing import image_preprocessing

# What an image of each rank lacks of (batch, height, width, channels).
_ABSENT_AXES = {2: [0, 3], 3: [0], 4: []}


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Apply one transform to all `images`, or one to each. What comes from outside is zero."""
    with tf.name_scope(name, "transform"):
        batch, added_axes = _as_batch(images)
        size = tf.shape(batch)[1:3] if output_shape is None else output_shape
        result = tf.raw_ops.ImageProjectiveTransformV2(
            images=batch,
            transforms=_rows(transforms, 8, "transforms"),
            output_shape=size,
            interpolation=interpolation.upper(),
        )
        if output_shape is None:
            result.set_shape(batch.shape)
        return tf.squeeze(result, added_axes) if added_axes else result


def rotate(
    images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Rotate `images` counterclockwise about their centres, by `angles` in radians."""
    with tf.name_scope(name, "rotate"):
        size = tf.cast(tf.shape(_as_batch(images)[0]), tf.float32)
        rotations = angles_to_projective_transforms(angles, size[1], size[2])
        return transform(images, rotations, interpolation)


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Move `images` by (right, down) pixels."""
    with tf.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> tf.Tensor:
    with tf.name_scope(name, "angles_to_projective_transforms"):
        angles = tf.convert_to_tensor(angles, tf.float32)
        if angles.shape.rank not in (0, 1, None):
            raise TypeError(f"angles must have rank 0 or 1, got shape {angles.shape}.")
        angles = tf.reshape(angles, [-1])
        return image_preprocessing.get_rotation_matrix(angles, image_height, image_width)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> tf.Tensor:
    with tf.name_scope(name, "translations_to_projective_transforms"):
        return image_preprocessing.get_translation_matrix(_rows(translations, 2, "translations"))


def compose_transforms(*transforms: Any) -> tf.Tensor:
    """The one transform that has the effect of applying `transforms` in order."""
    if not transforms:
        raise ValueError("compose_transforms needs at least one transform.")
    product, *rest = (flat_transforms_to_matrices(_rows(t, 8, "transforms")) for t in transforms)
    for matrices in rest:
        product @= matrices
    return matrices_to_flat_transforms(product)


def _as_batch(images: Any) -> tuple[tf.Tensor, list[int]]:
    batch = tf.convert_to_tensor(images)
    if batch.shape.rank not in _ABSENT_AXES:
        raise TypeError(f"images must have a known rank of 2, 3 or 4, got shape {batch.shape}.")
    axes = _ABSENT_AXES[batch.shape.rank]
    for axis in axes:
        batch = tf.expand_dims(batch, axis)
    return batch, axes


def _rows(values: Any, width: int, argument: str) -> tf.Tensor:
    rows = tf.convert_to_tensor(values, tf.float32)
    if rows.shape.rank not in (1, 2) or not rows.shape[-1:].is_compatible_with([width]):
        raise TypeError(f"{argument} must have shape ({width},) or (N, {width}), got {rows.shape}.")
    return tf.reshape(rows, [-1, width])
