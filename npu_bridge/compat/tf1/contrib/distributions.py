"""``tf.contrib.distributions``: those of ``tf.distributions``, and a few more."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions.distributions import *  # noqa: F403

from npu_bridge.base.messages import show

_ROUNDINGS = {"lower": tf.math.ceil, "higher": tf.math.floor, "nearest": tf.math.round}


class MultivariateNormalDiag(tf.distributions.Distribution):
    """Independent normal distributions along the last axis, taken as one event."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        if loc is None and scale_diag is None:
            raise ValueError("loc or scale_diag must give the size of an event, got neither.")
        with tf.name_scope(name):
            like = tf.convert_to_tensor(scale_diag if loc is None else loc)
            self.loc = tf.zeros_like(like) if loc is None else like
            terms = [] if scale_diag is None else [tf.convert_to_tensor(scale_diag, like.dtype)]
            if scale_identity_multiplier is not None:
                terms.append(tf.convert_to_tensor(scale_identity_multiplier, like.dtype)[..., None])
            scale = sum(terms) if terms else tf.ones_like(like)
            scale *= tf.ones(tf.shape(like)[-1:], like.dtype)
            self.scale, self._scale = tf.linalg.LinearOperatorDiag(scale), tf.abs(scale)
            self._parts = tf.distributions.Normal(self.loc, self._scale, validate_args)
        reparameterized = tf.distributions.FULLY_REPARAMETERIZED
        super().__init__(like.dtype, reparameterized, validate_args, allow_nan_stats, name=name)

    def _batch_shape(self) -> tf.TensorShape:
        return self._parts.batch_shape[:-1]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return self._parts.batch_shape_tensor()[:-1]

    def _event_shape(self) -> tf.TensorShape:
        return self._parts.batch_shape[-1:]

    def _event_shape_tensor(self) -> tf.Tensor:
        return self._parts.batch_shape_tensor()[-1:]

    def _sample_n(self, n: Any, seed: int | None = None) -> tf.Tensor:
        return self._parts.sample([n], seed)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._parts.log_prob(value), -1)

    def _entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._parts.entropy(), -1)

    def _mean(self) -> tf.Tensor:
        return self._parts.mean()

    _mode = _mean

    def _stddev(self) -> tf.Tensor:
        return self._scale

    def _covariance(self) -> tf.Tensor:
        return tf.linalg.diag(tf.square(self._scale))


@tf.distributions.RegisterKL(MultivariateNormalDiag, MultivariateNormalDiag)
def _divergence(
    a: MultivariateNormalDiag, b: MultivariateNormalDiag, name: str | None = None
) -> tf.Tensor:
    return tf.reduce_sum(tf.distributions.kl_divergence(a._parts, b._parts), -1, name=name)


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """The element of `x` that lies `q` per cent of the way up `axis`, once that is sorted."""
    rounding = _ROUNDINGS.get(interpolation or "nearest")
    if rounding is None:
        raise ValueError(
            f"interpolation must be one of {list(_ROUNDINGS)}, got {show(interpolation)}."
        )
    with tf.name_scope(name, "percentile", [x, q]):
        x = tf.convert_to_tensor(x)
        if axis is None:
            rows = tf.reshape(x, [-1])
        else:
            every_axis = range(x.shape.rank)
            axes = [every_axis[each] for each in tf.nest.flatten(axis)]
            kept = [each for each in every_axis if each not in axes]
            sizes = [tf.shape(x)[each] for each in kept]
            rows = tf.reshape(tf.transpose(x, kept + axes), [*sizes, -1])
        q = tf.cast(q, tf.float64)
        checks = [tf.assert_non_negative([q, 100 - q], message="q must be in [0, 100]")]
        count = tf.shape(rows)[-1]
        with tf.control_dependencies(checks if validate_args else []):
            # Counted from the largest, which decides the way that a tie rounds.
            index = tf.cast(rounding(tf.cast(count - 1, tf.float64) * (1 - q / 100)), tf.int32)
        result = tf.sort(rows, direction="DESCENDING")[..., tf.clip_by_value(index, 0, count - 1)]
        if keep_dims:
            return tf.reshape(result, tf.shape(tf.reduce_max(x, axis, keepdims=True)))
        return result
