"""The hooks that collect or print the values that a run has fetched."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.options.rules import is_integer


class NpuEmptyHook(tf.train.SessionRunHook):
    """A hook that does nothing. Conversion puts it in place of hooks that are not needed."""


class NPUOutputTensorHook(tf.train.LoggingTensorHook):
    """Gathers a dict of values from each run, and hands them to `output_fn` in lists.

    Args:
        tensors: Tensors or their names, in a dict or a list.
        dependencies: Ops to run with them.
        output_fn: Takes a list of dicts. Without it, they are logged.
        output_every_n_steps: The length of a list. The last may be shorter, and 0 means one list.
    """

    def __init__(
        self,
        tensors: Any,
        dependencies: Any = None,
        output_fn: Callable[[list[dict[Any, Any]]], object] | None = None,
        output_every_n_steps: int = 0,
    ) -> None:
        if not is_integer(output_every_n_steps) or output_every_n_steps < 0:
            raise ValueError(
                must_be("output_every_n_steps", "an integer >= 0", output_every_n_steps)
            )
        super().__init__(tensors, every_n_iter=1)
        self._dependencies = [] if dependencies is None else dependencies
        self._output_fn = output_fn or (lambda rows: tf.logging.info("%s", rows))
        self._list_length = output_every_n_steps
        self._rows: list[dict[Any, Any]] = []

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs((self._current_tensors, self._dependencies))

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: Any) -> None:
        self._rows.append(run_values.results[0])
        if len(self._rows) == self._list_length:
            self._flush()

    def end(self, session: tf.Session) -> None:
        if self._rows:
            self._flush()

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        self._output_fn(rows)


class TellMeStepOrLossHook(tf.train.SessionRunHook):
    """Prints its arguments after each run. Each is a tensor, a tensor's name or a number."""

    def __init__(
        self, step: Any = None, total_step: Any = None, loss: Any = None, final_loss: Any = None
    ) -> None:
        given = {"step": step, "total_step": total_step, "loss": loss, "final_loss": final_loss}
        self._shown = {name: value for name, value in given.items() if value is not None}

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        shown = self._shown.items()
        return tf.train.SessionRunArgs(
            {name: value for name, value in shown if isinstance(value, str) or tf.is_tensor(value)}
        )

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: Any) -> None:
        values = self._shown | run_values.results
        print(" ".join(f"{name}:{value}" for name, value in values.items()), flush=True)
