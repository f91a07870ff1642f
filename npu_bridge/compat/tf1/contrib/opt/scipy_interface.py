"""Minimizes a loss with ``scipy.optimize``. SciPy is needed only once `minimize` is called."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


class ScipyOptimizerInterface:
    """Minimizes `loss`, with `equalities` = 0 and `inequalities` >= 0. Keywords go to SciPy."""

    def __init__(
        self,
        loss: tf.Tensor,
        var_list: Sequence[tf.Variable] | None = None,
        equalities: Sequence[tf.Tensor] | None = None,
        inequalities: Sequence[tf.Tensor] | None = None,
        var_to_bounds: Mapping[tf.Variable, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        for reserved in ("fun", "x0", "jac", "callback", "constraints", "bounds"):
            if reserved in optimizer_kwargs:
                raise ValueError(
                    f"{reserved} is set by ScipyOptimizerInterface, not by its caller."
                )
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = list(tf.trainable_variables() if var_list is None else var_list)
        self._loss = self._with_gradient(loss)
        self._constraints = [("eq", self._with_gradient(each)) for each in equalities or ()]
        self._constraints += [("ineq", self._with_gradient(each)) for each in inequalities or ()]
        self._bounds = None if var_to_bounds is None else self._flat_bounds(var_to_bounds)
        self._inputs = [tf.placeholder(var.dtype.base_dtype, var.shape) for var in self._vars]
        self._store = tf.group(*map(tf.assign, self._vars, self._inputs))

    def minimize(
        self,
        session: tf.Session | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Callable[..., Any] | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Minimize, and store the result. `loss_callback` gets the `fetches` of each evaluation."""
        run = (session or tf.get_default_session()).run

        def evaluate(wanted: Any, point: Any) -> Any:
            run(self._store, self._unpack(point))
            return run(wanted, feed_dict)

        def objective(point: Any) -> tuple[Any, Any]:
            (loss, gradient), fetched = evaluate((self._loss, list(fetches or ())), point)
            if loss_callback:
                loss_callback(*fetched)
            return loss, gradient

        constraints = [
            {
                "type": kind,
                "fun": functools.partial(evaluate, value),
                "jac": functools.partial(evaluate, gradient),
            }
            for kind, (value, gradient) in self._constraints
        ]
        result = importlib.import_module("scipy.optimize").minimize(
            objective,
            np.concatenate([np.ravel(value) for value in run(self._vars)], dtype=np.float64),
            jac=True,
            callback=step_callback,
            constraints=constraints,
            bounds=self._bounds,
            **{"method": "L-BFGS-B", **self.optimizer_kwargs},
        )
        run(self._store, self._unpack(result.x), **run_kwargs)

    def _with_gradient(self, value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gradients = tf.gradients(value, self._vars, unconnected_gradients="zero")
        flat = [tf.cast(tf.reshape(each, [-1]), tf.float64) for each in gradients]
        return value, tf.concat(flat, 0)

    def _flat_bounds(self, bounds: Mapping[tf.Variable, tuple[Any, Any]]) -> list[Any]:
        pairs: list[Any] = []
        for var in self._vars:
            limits = bounds.get(var, (-np.inf, np.inf))
            low, high = (np.broadcast_to(limit, var.shape.as_list()).flat for limit in limits)
            pairs += zip(low, high, strict=True)
        return pairs

    def _unpack(self, point: Any) -> dict[tf.Tensor, Any]:
        ends = np.cumsum([each.shape.num_elements() for each in self._inputs])
        pieces = zip(self._inputs, np.split(point, ends[:-1]), strict=True)
        return {each: piece.reshape(each.shape.as_list()) for each, piece in pieces}
