"""``tf.contrib.integrate``: solvers of dy/dt = func(y, t), through which gradients flow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be

SUBMODULES = {"python.ops.odes": __name__}

_Derivative = Callable[[Any, Any], Any]


class _Tableau(NamedTuple):
    """A Runge-Kutta method: how each stage mixes the earlier slopes, and how the step does."""

    stages: Sequence[Sequence[float]]
    weights: Sequence[float]


_FIXED = {
    "midpoint": _Tableau([[], [1 / 2]], [0, 1]),
    "rk4": _Tableau([[], [1 / 2], [0, 1 / 2], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6]),
}
_FIFTH_ORDER = [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]
_FOURTH_ORDER = [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40]
_DORMAND_PRINCE = _Tableau(
    [
        [],
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        _FIFTH_ORDER,
    ],
    _FIFTH_ORDER,
)
_OPTIONS = {
    "first_step": 1.0,
    "safety": 0.9,
    "ifactor": 10.0,
    "dfactor": 0.2,
    "max_num_steps": 1000,
}


def odeint(
    func: _Derivative,
    y0: Any,
    t: Any,
    rtol: float = 1e-6,
    atol: float = 1e-12,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    full_output: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """Solve for y at each of the increasing times `t`, with an adaptive step size."""
    if method not in (None, "dopri5"):
        raise ValueError(must_be("method", "None or 'dopri5'", method))
    if unknown := sorted(set(options or ()) - set(_OPTIONS)):
        raise ValueError(must_be("The keys of options", f"among {sorted(_OPTIONS)}", unknown))
    if full_output:
        raise NotImplementedError("odeint keeps no record of its steps, so full_output is lacking.")
    settings = {**_OPTIONS, **(options or {})}

    def attempt(y: Any, now: Any, dt: Any, end: Any, count: Any) -> list[Any]:
        is_last = dt >= end - now
        size = tf.where(is_last, end - now, dt)
        slopes = _slopes(_DORMAND_PRINCE, func, y, now, size)
        fine, coarse = (_advance(y, size, w, slopes) for w in (_FIFTH_ORDER, _FOURTH_ORDER))
        ratios = abs(fine - coarse) / (atol + rtol * tf.maximum(abs(y), abs(fine)))
        error = tf.stop_gradient(tf.cast(tf.sqrt(tf.reduce_mean(ratios**2)), dt.dtype))
        growth = settings["safety"] * error**-0.2
        growth = tf.clip_by_value(growth, settings["dfactor"], settings["ifactor"])
        within_limit = tf.Assert(count < settings["max_num_steps"], ["max_num_steps exceeded"])
        with tf.control_dependencies([within_limit]):
            later = tf.where(is_last, end, now + size)
            y, now = tf.cond(error <= 1, lambda: (fine, later), lambda: (y, now))
            return [y, now, tf.stop_gradient(size * growth), end, count + 1]

    def interval(y: Any, start: Any, end: Any) -> Any:
        state = [y, start, tf.cast(settings["first_step"], start.dtype), end, 0]
        return tf.while_loop(lambda y, now, dt, end, count: now < end, attempt, state)[0]

    with tf.name_scope(name, "odeint", [y0, t]):
        return _at_times(interval, y0, t)


def odeint_fixed(
    func: _Derivative,
    y0: Any,
    t: Any,
    dt: Any = None,
    method: str = "rk4",
    name: str | None = None,
) -> tf.Tensor:
    """Solve for y at each of the times `t`, by equal steps of at most `dt`, or one per interval.

    `dt` is one size, or one for each interval.
    """
    if method not in _FIXED:
        raise ValueError(must_be("method", f"one of {', '.join(_FIXED)}", method))
    tableau = _FIXED[method]

    def interval(y: Any, start: Any, end: Any, count: Any) -> Any:
        size = (end - start) / count

        def step(y: Any, index: Any) -> tuple[Any, Any]:
            slopes = _slopes(tableau, func, y, start + index * size, size)
            return _advance(y, size, tableau.weights, slopes), index + 1

        return tf.while_loop(lambda y, index: index < count, step, (y, tf.zeros_like(count)))[0]

    with tf.name_scope(name, "odeint_fixed", [y0, t]):
        t = tf.convert_to_tensor(t, preferred_dtype=tf.float64)
        lengths = t[1:] - t[:-1]
        most = lengths if dt is None else tf.convert_to_tensor(dt, preferred_dtype=t.dtype)
        return _at_times(interval, y0, t, tf.ceil(lengths / tf.cast(most, t.dtype)))


def _at_times(interval: Callable[..., Any], y0: Any, t: Any, *more: tf.Tensor) -> tf.Tensor:
    y0, t = tf.convert_to_tensor(y0), tf.convert_to_tensor(t, preferred_dtype=tf.float64)
    if not (t.dtype.is_floating and (y0.dtype.is_floating or y0.dtype.is_complex)):
        raise TypeError(must_be("The types of y0 and t", "floating", (y0.dtype, t.dtype)))
    increases = tf.Assert(tf.reduce_all(t[1:] > t[:-1]), ["t must be monotonic increasing"])
    with tf.control_dependencies([increases]):
        later = tf.scan(lambda y, ends: interval(y, *ends), (t[:-1], t[1:], *more), y0)
    return tf.concat([y0[None], later], 0)


def _slopes(tableau: _Tableau, func: _Derivative, y: Any, t: Any, dt: Any) -> list[Any]:
    slopes: list[Any] = []
    for row in tableau.stages:
        slope = func(_advance(y, dt, row, slopes), t + sum(row) * dt)
        slopes.append(tf.convert_to_tensor(slope, y.dtype))
    return slopes


def _advance(y: Any, dt: Any, weights: Sequence[float], slopes: Sequence[Any]) -> Any:
    terms = [weight * slope for weight, slope in zip(weights, slopes, strict=False) if weight]
    return tf.ensure_shape(y + tf.cast(dt, y.dtype) * sum(terms), y.shape) if terms else y
