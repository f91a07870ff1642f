"""Variants of Adam. They keep its arguments and its variables."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import is_resource_variable


class _Coefficients(NamedTuple):
    """Adam's scalars, in the order in which the ``ApplyAdam`` ops take them."""

    beta1_power: tf.Tensor
    beta2_power: tf.Tensor
    lr: tf.Tensor
    beta1: tf.Tensor
    beta2: tf.Tensor
    epsilon: tf.Tensor

    def step(self, momentum: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        unbiased_lr = self.lr * tf.sqrt(1 - self.beta2_power) / (1 - self.beta1_power)
        return unbiased_lr * momentum / (tf.sqrt(variance) + self.epsilon)


class _AdamVariant(tf.train.AdamOptimizer):
    def _coefficients(self, var: tf.Variable) -> _Coefficients:
        settings = self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t
        values = *self._get_beta_accumulators(), *settings
        return _Coefficients(*(tf.cast(value, var.dtype.base_dtype) for value in values))

    def _moments(self, var: tf.Variable) -> tuple[tf.Variable, tf.Variable]:
        return self.get_slot(var, "m"), self.get_slot(var, "v")

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)


class LazyAdamOptimizer(_AdamVariant):
    """Adam in which a sparse gradient changes only its own rows, also in the moments."""

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        c = self._coefficients(var)
        m, v = self._moments(var)
        m_rows = c.beta1 * tf.gather(m, indices) + (1 - c.beta1) * grad
        v_rows = c.beta2 * tf.gather(v, indices) + (1 - c.beta2) * tf.square(grad)
        return tf.group(
            tf.scatter_update(m, indices, m_rows, self._use_locking),
            tf.scatter_update(v, indices, v_rows, self._use_locking),
            tf.scatter_sub(var, indices, c.step(m_rows, v_rows), self._use_locking),
        )


class NadamOptimizer(_AdamVariant):
    """Adam with Nesterov momentum."""

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        state = [var, *self._moments(var)]
        apply = tf.raw_ops.ApplyAdam
        if is_resource_variable(var):
            apply, state = tf.raw_ops.ResourceApplyAdam, [each.handle for each in state]
        update = apply(
            **dict(zip(("var", "m", "v"), state, strict=True)),
            **self._coefficients(var)._asdict(),
            grad=grad,
            use_locking=self._use_locking,
            use_nesterov=True,
        )
        return tf.group(update)

    _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        """Update the gradient's rows of `var`. Every row of the moments decays."""
        c = self._coefficients(var)
        m, v = self._moments(var)

        def advance(moment: tf.Variable, beta: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies([values]):  # A step that fails leaves the moments alone.
                decayed = moment.assign(beta * moment.read_value(), self._use_locking)
            with tf.control_dependencies([decayed]):
                updated = tf.scatter_add(moment, indices, (1 - beta) * values, self._use_locking)
            with tf.control_dependencies([updated]):
                return tf.gather(updated, indices)

        look_ahead = c.beta1 * advance(m, c.beta1, grad) + (1 - c.beta1) * grad
        step = c.step(look_ahead, advance(v, c.beta2, tf.square(grad)))
        return tf.group(tf.scatter_sub(var, indices, step, self._use_locking))
