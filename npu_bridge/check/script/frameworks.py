"""Follows a script into Estimator, Keras and the exporters, and cuts their loops short."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.script import keras_loops
from npu_bridge.check.script.hooks import CheckingHook, CountingHook, hook_of
from npu_bridge.check.script.step_budget import (
    EVALUATION,
    PREDICTION,
    TRAINING,
    ScriptLoop,
    StepBudget,
)
from npu_bridge.compat.patches import REGISTRY, Patch, When, wrapped
from npu_bridge.compat.tf1 import internals

Stock = Callable[..., Any]

REGISTRY.append(
    Patch(
        When.ASKED,
        "Estimator's and Keras's loops, `should_stop`, exports, freezing, `__import__`, "
        "`sys.excepthook`, by `check`",
        "Report to it, and end early",
    )
)


class Listener(Protocol):
    def add(self, finding: Finding) -> None: ...

    def note_phase(self, phase: str) -> None: ...

    def note_training_call(self) -> None:
        """One of ``Estimator.train`` has returned."""


class Frameworks:
    def __init__(self, budget: StepBudget, listener: Listener) -> None:
        self._budget, self._listener = budget, listener
        self._results: dict[ScriptLoop, Any] = {}

    def install(self, undo: contextlib.ExitStack) -> None:
        estimator, model, train = tf.estimator.Estimator, internals.keras_model_class(), tf.train
        table: list[tuple[Any, str, Stock]] = [
            (estimator, "train", self._train),
            (estimator, "evaluate", functools.partial(self._once_done, EVALUATION)),
            (estimator, "predict", self._predict),
            (model, "fit", functools.partial(self._keras, TRAINING)),
            (model, "evaluate", functools.partial(self._keras, EVALUATION)),
            (model, "predict", functools.partial(self._keras, PREDICTION)),
            (train.MonitoredSession, "should_stop", self._should_stop),
            (train.SingularMonitoredSession, "should_stop", self._should_stop),
            (train.Supervisor, "should_stop", self._supervisor_should_stop),
            (train.CheckpointSaverHook, "after_create_session", self._start_saving),
            (tf.estimator.FinalExporter, "export", self._export_as_final),
            (tf.saved_model.Builder, "add_meta_graph_and_variables", self._export),
            (tf.keras.Model, "save", self._save_keras),
            (*internals.freezer(), self._freeze),
        ]
        for owner, name, ours in table:
            undo.enter_context(wrapped(owner, name, ours))

    def _loop(self, phase: str, model: Any) -> ScriptLoop:
        identity = model.model_dir if isinstance(model, tf.estimator.Estimator) else model.name
        return ScriptLoop(tuple(locations.callers()), phase, identity)

    def _once_done(self, phase: str, stock: Stock, model: Any, *args: Any, **kwargs: Any) -> Any:
        """A call that has had its steps gives its last result again, as in a loop over epochs."""
        loop = self._loop(phase, model)
        if self._budget.is_done(loop) and loop in self._results:
            self._budget.note_skip(loop)
            return self._results[loop]
        self._budget.before_call(loop)
        with self._budget.inside(loop):
            result = stock(model, *args, **kwargs)
        if phase != PREDICTION:
            self._results[loop] = result
        return result

    def _train(self, stock: Stock, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._once_done(TRAINING, stock, estimator, *args, **kwargs)
        self._listener.note_training_call()
        return estimator

    def _predict(self, stock: Stock, estimator: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        loop, end = self._loop(PREDICTION, estimator), object()
        self._budget.before_call(loop)
        with contextlib.closing(stock(estimator, *args, **kwargs)) as results:
            while True:
                with self._budget.inside(loop):
                    result = next(results, end)
                if result is end:
                    return
                yield result

    def _keras(self, phase: str, stock: Stock, model: Any, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(stock).bind(model, *args, **kwargs)
        callbacks = call.arguments.get("callbacks") or []
        # What a prediction has not computed would be arbitrary bytes, so that runs to its end.
        if phase != PREDICTION and isinstance(callbacks, list | tuple):
            call.arguments["callbacks"] = [*callbacks, keras_loops.Cutter(self._budget)]
        result = self._once_done(phase, stock, *call.args, **call.kwargs)
        if phase != PREDICTION:
            for finding in keras_loops.late_batches(call.arguments, self._budget.steps):
                self._listener.add(finding)
        return result

    def _should_stop(self, stock: Stock, session: Any) -> bool:
        return stock(session) or self._is_cut(hook_of(session))

    def _supervisor_should_stop(self, stock: Stock, supervisor: Any) -> bool:
        graph = internals.graph_of_supervisor(supervisor)
        own = (s.hook for s in engine.open_sessions() if s.device_graph.graph is graph)
        return stock(supervisor) or any(map(self._is_cut, own))

    def _is_cut(self, hook: object) -> bool:
        if not isinstance(hook, CountingHook):
            return False
        hook.asks_to_stop = True
        done = next(filter(self._budget.is_done, hook.loops_run), None)
        if done is not None and done.phase is not None:
            self._budget.note_cut(done.phase)
        return done is not None

    def _start_saving(self, stock: Stock, hook: Any, session: Any, coord: Any) -> None:
        checking = hook_of(session)
        if isinstance(checking, CheckingHook) and (interval := internals.steps_between_saves(hook)):
            checking.subject.checkpoint_intervals[interval] = locations.naming(
                "save_checkpoints_steps"
            )
        stock(hook, session, coord)

    def _export_as_final(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(stock).bind(*args, **kwargs)
        call.arguments["is_the_final_export"] |= TRAINING in self._budget.cut_phases
        return stock(*call.args, **call.kwargs)

    def _export(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        self._listener.note_phase("export")
        if isinstance(checking := hook_of(given["sess"]), CheckingHook):
            for signature in (given.get("signature_def_map") or {}).values():
                ports = (signature.inputs, signature.outputs)
                checking.look_at_export(
                    *([p.name for p in side.values() if p.name] for side in ports)
                )
        return result

    def _save_keras(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        if self._budget.current().phase is None:  # Else it is a callback's checkpoint.
            self._listener.note_phase("export")
        return result

    def _freeze(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        self._listener.note_phase("freezing")
        if isinstance(checking := hook_of(given["session"]), CheckingHook):
            checking.look_at_export([], [f"{name}:0" for name in given["output_node_names"]])
        return result
