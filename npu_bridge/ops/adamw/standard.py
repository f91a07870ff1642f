"""AdamW in standard TensorFlow ops, operation for operation as in kernels/adamw_simd.cc."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.ops.adamw.operands import Hyperparameters, Weight, run_time_checks


class _Coefficients(NamedTuple):
    """The float32 factors of one update, as in `AdamWCoefficients` of kernels/adamw.h."""

    beta1: tf.Tensor
    grad_share: tf.Tensor
    beta2: tf.Tensor
    square_share: tf.Tensor
    m_correction: tf.Tensor
    root_v_correction: tf.Tensor
    epsilon: tf.Tensor
    weight_decay: tf.Tensor
    lr: tf.Tensor


def new_value(weight: Weight, hyper: Hyperparameters) -> tf.Tensor:
    """The updated `var` of a weight made of tensors."""
    with tf.control_dependencies(run_time_checks([weight], hyper)):
        y, _, _ = _step(weight, _coefficients(hyper, negate_gradient=False))
    return tf.cast(y, weight.var.dtype)


def assign(
    weights: list[Weight], hyper: Hyperparameters, negate_gradient: bool
) -> list[list[tf.Operation]]:
    """Update weights made of variables, and return the ops that store each one's var, m and v."""
    # Like the kernel, it starts when all inputs are ready.
    ready = tf.group(*hyper, *(w.grad for w in weights), *run_time_checks(weights, hyper))
    with tf.control_dependencies([ready]):
        coefficients = _coefficients(hyper, negate_gradient)
        return [_assign_one(weight, coefficients) for weight in weights]


def _assign_one(weight: Weight, coefficients: _Coefficients) -> list[tf.Operation]:
    values = weight._replace(
        var=weight.var.read_value(), m=weight.m.read_value(), v=weight.v.read_value()
    )
    y, m, v = _step(values, coefficients)
    # y needs all three reads, so a read that fails leaves the weight as it was.
    with tf.control_dependencies([y]):
        return [_store(weight.var, y), _store(weight.m, m), _store(weight.v, v)]


def _store(variable: Any, value: tf.Tensor) -> tf.Operation:
    return variable.assign(tf.cast(value, variable.dtype.base_dtype), read_value=False)


def _coefficients(hyper: Hyperparameters, negate_gradient: bool) -> _Coefficients:
    step = tf.cast(hyper.step, tf.float64)
    exact = _Coefficients(
        beta1=hyper.beta1,
        grad_share=hyper.beta1 - 1 if negate_gradient else 1 - hyper.beta1,
        beta2=hyper.beta2,
        square_share=1 - hyper.beta2,
        m_correction=1 / (1 - tf.pow(hyper.beta1, step)),
        root_v_correction=1 / tf.sqrt(1 - tf.pow(hyper.beta2, step)),
        epsilon=hyper.epsilon,
        weight_decay=hyper.weight_decay,
        lr=hyper.lr,
    )
    return _Coefficients(*tf.unstack(tf.cast(tf.stack(exact), tf.float32)))


def _step(weight: Weight, c: _Coefficients) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The new var, m and v, in float32."""
    var, grad, m, v = (tf.cast(x, tf.float32) for x in weight[:4])
    m = c.beta1 * m + c.grad_share * grad
    v = c.beta2 * v + (c.square_share * grad) * grad
    update = (c.m_correction * m) / (c.root_v_correction * tf.sqrt(v) + c.epsilon)
    if weight.decays:
        update += c.weight_decay * var
    return var - c.lr * update, m, v
