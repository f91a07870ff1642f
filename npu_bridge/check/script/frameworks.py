"""Wraps Estimator, Keras and the exporters, to cut their loops short and to check exports."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import EVALUATION, PREDICTION, TRAINING, Report
from npu_bridge.check.script import keras_loops
from npu_bridge.check.script.hooks import CheckingHook, CountingHook, hook_of
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.compat import tf2
from npu_bridge.compat.patches import REGISTRY, Patch, When, wrapped
from npu_bridge.compat.tf1 import internals

Stock = Callable[..., Any]

REGISTRY.append(
    Patch(
        When.ASKED,
        "Estimator's and Keras's loops, `should_stop`, exports, freezing, tapes, a dataset's "
        "`__iter__`, `__import__`, `sys.excepthook`, by `check`",
        "Tell the check what runs, and cut loops short",
    )
)


class FrameworkWrappers:
    """The wrappers. `after_train` is called each time ``Estimator.train`` returns."""

    def __init__(self, budget: StepBudget, report: Report, after_train: Callable[[], None]) -> None:
        self._budget, self._report, self._after_train = budget, report, after_train
        self._results: dict[ScriptLoop, Any] = {}

    def install(self, undo: contextlib.ExitStack) -> None:
        estimator, model, train = tf.estimator.Estimator, internals.keras_model_class(), tf.train
        table: list[tuple[Any, str, Stock]] = [
            (estimator, "train", self._train),
            (estimator, "evaluate", functools.partial(self._run_loop, EVALUATION)),
            (estimator, "predict", self._predict),
            (model, "fit", functools.partial(self._keras, TRAINING)),
            (model, "evaluate", functools.partial(self._keras, EVALUATION)),
            (model, "predict", functools.partial(self._keras, PREDICTION)),
            (train.MonitoredSession, "should_stop", self._should_stop),
            (train.SingularMonitoredSession, "should_stop", self._should_stop),
            (train.Supervisor, "should_stop", self._supervisor_should_stop),
            (train.CheckpointSaverHook, "after_create_session", self._record_save_interval),
            (tf.estimator.FinalExporter, "export", self._export_as_final),
            (tf.saved_model.Builder, "add_meta_graph_and_variables", self._export),
            (tf.keras.Model, "save", self._save_keras),
            (*internals.freezer(), self._freeze),
        ]
        if tf2.is_enabled():
            phases = {"fit": TRAINING, "evaluate": EVALUATION, "predict": PREDICTION}
            table += [
                (tf.keras.Model, n, functools.partial(self._keras, phases[n])) for n in phases
            ]
            table.append((tf.compat.v2.saved_model, "save", self._save_keras))
        for owner, name, wrapper in table:
            undo.enter_context(wrapped(owner, name, wrapper))

    def _loop(self, phase: str, model: Any) -> ScriptLoop:
        identity = model.model_dir if isinstance(model, tf.estimator.Estimator) else model.name
        return ScriptLoop(tuple(locations.callers()), phase, identity)

    def _run_loop(self, phase: str, stock: Stock, model: Any, *args: Any, **kwargs: Any) -> Any:
        """Run a loop. Once it has spent its steps, as in later epochs, repeat its last result."""
        loop = self._loop(phase, model)
        if self._budget.is_done(loop) and loop in self._results:
            self._budget.count_skip(loop)
            return self._results[loop]
        self._budget.before_call(loop)
        with self._budget.inside(loop):
            result = stock(model, *args, **kwargs)
        if phase != PREDICTION:
            self._results[loop] = result
        return result

    def _train(self, stock: Stock, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._run_loop(TRAINING, stock, estimator, *args, **kwargs)
        self._after_train()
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
        # A prediction runs to its end: the rows that it skipped would hold arbitrary bytes.
        if phase != PREDICTION and isinstance(callbacks, list | tuple):
            call.arguments["callbacks"] = [*callbacks, keras_loops.BudgetCallback(self._budget)]
        result = self._run_loop(phase, stock, *call.args, **call.kwargs)
        if phase != PREDICTION:
            for finding in keras_loops.short_last_batches(call.arguments, self._budget.steps):
                self._report.add(finding)
        return result

    def _should_stop(self, stock: Stock, session: Any) -> bool:
        return stock(session) or self._has_spent_budget(hook_of(session))

    def _supervisor_should_stop(self, stock: Stock, supervisor: Any) -> bool:
        graph = internals.graph_of_supervisor(supervisor)
        own = (s.hook for s in engine.open_sessions() if s.device_graph.graph is graph)
        return stock(supervisor) or any(map(self._has_spent_budget, own))

    def _has_spent_budget(self, hook: object) -> bool:
        if not isinstance(hook, CountingHook):
            return False
        hook.asks_to_stop = True
        done = next(filter(self._budget.is_done, hook.loops_run), None)
        if done is not None and done.phase is not None:
            self._budget.record_shortened(done.phase)
        return done is not None

    def _record_save_interval(self, stock: Stock, saver: Any, session: Any, coord: Any) -> None:
        hook = hook_of(session)
        if isinstance(hook, CheckingHook) and (interval := internals.steps_between_saves(saver)):
            line = locations.line_naming("save_checkpoints_steps")
            hook.checked.checkpoint_intervals[interval] = line
        stock(saver, session, coord)

    def _export_as_final(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(stock).bind(*args, **kwargs)
        call.arguments["is_the_final_export"] |= TRAINING in self._budget.shortened_phases
        return stock(*call.args, **call.kwargs)

    def _export(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        self._report.add_phase("export")
        if isinstance(hook := hook_of(given["sess"]), CheckingHook):
            for signature in (given.get("signature_def_map") or {}).values():
                inputs = [info.name for info in signature.inputs.values() if info.name]
                outputs = [info.name for info in signature.outputs.values() if info.name]
                hook.check_export(inputs, outputs)
        return result

    def _save_keras(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        if self._budget.current().phase is None:  # Else it is a callback's checkpoint.
            self._report.add_phase("export")
        return result

    def _freeze(self, stock: Stock, *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        self._report.add_phase("freezing")
        if isinstance(hook := hook_of(given["session"]), CheckingHook):
            hook.check_export([], [f"{name}:0" for name in given["output_node_names"]])
        return result
