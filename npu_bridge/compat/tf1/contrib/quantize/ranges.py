"""Fake quantization of one tensor, with the variables that track its range."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.training.moving_averages import assign_moving_average

_STEP = "fake_quantization_step"
_DECAY = 0.999
_FIRST_BOUND = 6.0


class Quantizer(NamedTuple):
    is_training: bool
    weight_bits: int
    activation_bits: int
    symmetric: bool
    delay: int | None

    def __call__(self, x: tf.Tensor, name: str, is_weight: bool, from_zero: bool) -> tf.Tensor:
        """Quantize `x` to the range of its last value if it is a weight, or else an average."""
        bits = self.weight_bits if is_weight else self.activation_bits
        with tf.variable_scope(None, name) as scope:
            scope.set_partitioner(None)
            low = _bound("min", 0.0 if from_zero else -_FIRST_BOUND)
            high = _bound("max", _FIRST_BOUND)
            if self.is_training:
                least, most = self._range_of(x, 1.0 if is_weight else 1 - 2 / 2**bits)
                if is_weight:
                    low, high = tf.assign(low, least), tf.assign(high, most)
                else:
                    low = assign_moving_average(low, least, _DECAY, name="AssignMinEma")
                    high = assign_moving_average(high, most, _DECAY, name="AssignMaxEma")
            rounded = tf.fake_quant_with_min_max_vars(x, low, high, bits, narrow_range=is_weight)
        if not self.delay:
            return rounded
        is_due = step() >= self.delay
        return tf.cond(is_due, lambda: rounded, lambda: x, name=f"{name}/delayed_quant")

    def _range_of(self, x: tf.Tensor, high_to_low: float) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the range of `x`, with 0 in it. `high_to_low` is the integers' max / -min."""
        least, most = tf.reduce_min(x), tf.reduce_max(x)
        if self.symmetric:
            return tf.minimum(least, -most / high_to_low), tf.maximum(most, -least * high_to_low)
        return tf.minimum(least, 0.0), tf.maximum(most, 0.0)


def _bound(name: str, start: float) -> tf.Variable:
    mean = tf.VariableAggregation.MEAN
    return tf.get_variable(
        name, [], initializer=tf.constant_initializer(start), trainable=False, aggregation=mean
    )


def step() -> tf.Tensor:
    """Return the counter of quantization steps, which goes up in each run that reads it."""
    graph = tf.get_default_graph()
    try:
        return graph.get_tensor_by_name(f"{_STEP}/Identity:0")
    except KeyError:
        with graph.name_scope(None):
            counter = tf.get_variable(_STEP, [], tf.int64, tf.zeros_initializer(), trainable=False)
            return tf.identity(tf.assign_add(counter, 1), f"{_STEP}/Identity")


def scope_of(name: str) -> str:
    """The name scope that holds `name`, with its slash. Empty at the top."""
    return name[: name.rfind("/") + 1]
