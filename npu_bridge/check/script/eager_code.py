"""Watches what a TensorFlow 2 script does between its functions: tapes, datasets and new traces."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v2 as tf

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import EVALUATION, TRAINING, WARNING, Finding, Report
from npu_bridge.check.rules import last_batch
from npu_bridge.check.rules.input_shapes import ONE_SHAPE_IN_FUNCTIONS
from npu_bridge.check.rules.non_finite import nan_loss
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.compat import keras_epochs
from npu_bridge.compat.patches import wrapped
from npu_bridge.graph.source_lines import SourceLine

Stock = Callable[..., Any]


class EagerCode:
    """Calls `on_host_step` for each gradient of weights that is not computed on the device."""

    def __init__(
        self, budget: StepBudget, report: Report, on_host_step: Callable[[ScriptLoop], None]
    ) -> None:
        self._budget, self._report, self._on_host_step = budget, report, on_host_step
        self._thread = threading.local()
        self._shapes: dict[Hashable, list[Any]] = {}
        self._examined: set[object] = set()
        #: The loops for which a changing shape has been reported.
        self._explained: set[Hashable] = set()
        #: By the line of an eager tape's gradient: whether its loss was finite in each step.
        self._losses: dict[SourceLine | None, list[bool]] = {}

    def install(self, undo: contextlib.ExitStack) -> None:
        undo.enter_context(wrapped(tf.GradientTape, "gradient", self._gradient))
        undo.enter_context(wrapped(tf.data.Dataset, "__iter__", self._iterate))
        undo.enter_context(wrapped(*keras_epochs.step_generator(), self._keras_steps))

    def findings(self) -> Iterator[Finding]:
        for line, were_finite in self._losses.items():
            if not any(were_finite):
                yield Finding(*nan_loss(len(were_finite)), line)

    def after_step(self, step: StepGraph, loop: ScriptLoop) -> None:
        """Report the shapes that change in a hand-written loop, which traces each anew."""
        if loop.phase is not None or not loop.stack:
            return
        if started := vars(self._thread).pop("started", None):
            dataset, line = started
            self._report_short_batch(dataset, line, loop)
        shapes = [step.tensor(name).shape for name in step.signature.feeds]
        function = step.device_graph.graph.name
        first = self._shapes.setdefault((loop, function, len(shapes)), shapes)
        changes = (pair for pair in zip(first, shapes, strict=True) if str(pair[0]) != str(pair[1]))
        if (change := next(changes, None)) and loop not in self._explained:
            message = (
                f"An argument of {function} changes its shape from {change[0]} to {change[1]}, so "
                "the function is traced again, and a card compiles it again."
            )
            self._add(message, loop.stack[0], loop)

    def _report_short_batch(self, dataset: Any, line: Any, loop: ScriptLoop) -> None:
        if line not in self._examined:
            self._examined.add(line)
            if short := last_batch.of_eager_dataset(dataset):
                message = f"The dataset {short}. A card compiles a step for one set of shapes."
                self._add(message, line, loop, short.kind)

    def _add(self, message: str, line: Any, loop: ScriptLoop, kind: str = "changing-shape") -> None:
        self._explained.add(loop)
        self._report.add(Finding(kind, WARNING, message, ONE_SHAPE_IN_FUNCTIONS, line))

    def _iterate(self, stock: Stock, dataset: Any) -> Any:
        """Remember the dataset. It is taken for the model's input only if a step follows."""
        if tf.executing_eagerly() and self._budget.current().phase is None:
            self._thread.started = dataset, locations.current_line()
        return stock(dataset)

    def _gradient(
        self, stock: Stock, tape: Any, target: Any, sources: Any, *a: Any, **k: Any
    ) -> Any:
        before = self._report.training_steps
        gradients = stock(tape, target, sources, *a, **k)
        trains = any(isinstance(source, tf.Variable) for source in tf.nest.flatten(sources))
        if trains and tf.executing_eagerly():
            is_finite = all(np.isfinite(loss).all() for loss in tf.nest.flatten(target))
            self._losses.setdefault(locations.current_line(), []).append(is_finite)
        # Around a function, a tape calls that function's backward pass on the device.
        if trains and self._report.training_steps == before:
            self._on_host_step(self._budget.current())
        return gradients

    def _keras_steps(self, stock: Stock, handler: Any) -> Iterator[int]:
        for step in stock(handler):
            yield step
            loop = self._budget.current()
            if loop.phase in (TRAINING, EVALUATION) and self._budget.is_done(loop):
                return
