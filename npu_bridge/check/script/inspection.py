"""Gathers the findings of one process."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Protocol

import tensorflow.compat.v2 as tf

from npu_bridge import engine, log, runtime
from npu_bridge.base import diagnostics, environment
from npu_bridge.check.report import from_errors, locations
from npu_bridge.check.report.findings import ERROR, INFERENCE, TRAINING, WARNING, Finding, Report
from npu_bridge.check.report.rank_steps import RankSteps
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.check.script import porting, unreached
from npu_bridge.check.script.eager_code import EagerCode
from npu_bridge.check.script.frameworks import FrameworkWrappers
from npu_bridge.check.script.hooks import CheckingHook, CountingHook
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.compare.accuracy import mixlist
from npu_bridge.compat import tf2
from npu_bridge.distributed.ranks import world_rank
from npu_bridge.eager.device import global_npu_ctx
from npu_bridge.graph import card_ops
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.options import Options, from_config_proto, job_variables

#: A script that imports these may train on the host, and use the device only to deploy.
_DEPLOYMENT = ("npu_bridge.acl", "npu_bridge.ge", "npu_bridge.inference")


class CheckedProcess(Protocol):
    """What an inspection needs of the process that it is in."""

    @property
    def has_imported_adapter(self) -> bool: ...

    def stop(self) -> NoReturn: ...

    def on_first_session(self) -> None: ...

    def on_shortened(self) -> None: ...


def _training_functions_first(hook: CheckingHook) -> tuple[bool, bool]:
    if not hook.checked.is_function:
        return False, False
    return not any(step.is_training for step in hook.checked.steps), not hook.loops_run


def _new_findings(hook: CheckingHook, seen: set[object]) -> Iterator[Finding]:
    """Yield the hook's findings, less those that another trace of the same code has given."""
    for finding in hook.findings():
        if not hook.checked.is_function:
            # A canned Estimator builds its ops again at the lines of train and evaluate.
            is_rebuilt = hook.is_in_framework and finding.source_line == hook.checked.opened_at
            if not is_rebuilt or "shape" in finding.kind:
                yield finding
            elif (same := (finding.kind, finding.grade, finding.op or finding.message)) not in seen:
                seen.add(same)
                yield finding
            continue
        # Keras builds a layer's ops again at the lines of fit, evaluate and predict.
        line = finding.source_line if finding.op and not hook.is_in_framework else None
        key = finding.kind, finding.op or finding.message
        if (*key, line) not in seen:
            yield finding
        seen |= {(*key, line), (*key, finding.source_line), (*key, None)}


class Inspection:
    """Hooks into each session that the script opens, and builds this process's report."""

    def __init__(self, steps: int, process: CheckedProcess) -> None:
        self._process = process
        self.budget = StepBudget(steps, self._end, process.on_shortened)
        self._report = Report()
        self._hooks: list[CheckingHook] = []
        self._idle_train_calls: list[SourceLine | None] = []
        self._lines_run: set[SourceLine] = set()
        self._has_trained_on_host = False
        self._eager_code = EagerCode(self.budget, self._report, self._count_gradient)
        self._eager_training: list[SourceLine | None] = []
        self.has_sessions = False
        self.lock = threading.RLock()
        #: What is compared with the other ranks, if there are any.
        self.steps: RankSteps | None = None

    def install(self) -> contextlib.ExitStack:
        """Start watching this process. Closing the result ends that."""
        undo = contextlib.ExitStack()
        undo.enter_context(engine.opening_with(self._open))
        undo.enter_context(log.listening(self._record_warning))
        FrameworkWrappers(self.budget, self._report, self._after_train).install(undo)
        if tf2.is_enabled():
            self._eager_code.install(undo)
        return undo

    def _after_train(self) -> None:
        if not self._report.training_steps and not self._has_trained_on_host:
            self.budget.can_train = True
            self._idle_train_calls.append(locations.current_line())

    def record_unreached(self, stack: Sequence[SourceLine]) -> None:
        """Report what the script would have gone on to do from `stack`, where it is stopped."""
        if finding := unreached.after(stack, self._lines_run):
            self._report.add(finding)

    def report(self) -> Report:
        with self.lock:
            report = Report()
            report.merge(self._report)
            to_keep: set[str] = set()
            moves: dict[str, str] = {}
            seen: set[object] = set()
            chip = None
            for hook in sorted(self._hooks, key=_training_functions_first):
                needs = hook.checked.session.memory.needs()
                found = Report(list(_new_findings(hook, seen)), sessions=1)
                found.memory_needed, found.memory_capacity = needs.total_bytes, needs.capacity
                if chip := hook.checked.session.chip:
                    found.chips[chip.name] = card_ops.origin(chip)
                report.merge(found)
                to_keep |= hook.checked.to_keep
                moves |= hook.moves
            report.merge(Report(list(self._eager_code.findings())))
            report.mixlist = mixlist.keeping(to_keep, moves, chip)
            if self._eager_training:
                report.add(
                    porting.eager_training(self._eager_training[0], not report.training_steps)
                )
            elif not report.training_steps and (finding := self._untrained_finding()):
                report.add(finding)
            if not (self.has_sessions or self._has_trained_on_host) and porting.is_eager_script():
                report.add(
                    porting.no_function() if global_npu_ctx() else porting.device_not_opened(None)
                )
            return report

    def _untrained_finding(self) -> Finding | None:
        if self._idle_train_calls:
            return Finding(
                "not-trained",
                ERROR,
                "train() took no step on the device, so training has not been checked.",
                "If the job has reached max_steps, raise that or name an empty model_dir.",
                self._idle_train_calls[0],
            )
        if self.budget.can_train and self._report.inference_steps and not self._has_trained_on_host:
            return Finding(
                "not-trained",
                WARNING,
                "The graph has gradients, but only inference ran, so training is unchecked.",
                "Run the script in its training mode, on a job that is not finished.",
            )
        return None

    def _open(
        self, graph: Any, options: Options | None, **settings: Any
    ) -> engine.DeviceSession | None:
        """Open a script's session or, if `options` are given, that of a function or a model."""
        if options is not None:
            if settings.get("device") is runtime.host_device():
                return engine.DeviceSession(graph, options, **settings)
            return self._open_checked(graph, options, **settings).checked.session
        self.budget.count_session()
        try:
            if (options := from_config_proto(settings["config"])) is None:
                return self._open_on_host(graph, **settings)
            hook = self._open_checked(graph, options, **settings)
        except (TypeError, ValueError) as error:
            self._report.add(from_errors.of_error(error))  # The script may catch it.
            raise
        has_import = self._process.has_imported_adapter
        hook.porting_findings += porting.of_session(settings["config"], has_import)
        return hook.checked.session

    def _open_on_host(self, graph: Any, config: Any, target: str) -> engine.DeviceSession | None:
        if target or any(name in sys.modules for name in _DEPLOYMENT):
            return None
        hook = CountingHook(self.budget, self._count_on_host)
        return hook.open(graph, Options(), config=config, device=runtime.host_device())

    def _open_checked(self, graph: Any, options: Options, **settings: Any) -> CheckingHook:
        hook = CheckingHook(self.budget, self._count)
        hook.open(graph, options, **settings)
        with self.lock:
            if job_variables.rank_size() > 1:
                self.steps = self.steps or RankSteps(environment.variable("JOB_ID"), world_rank())
                hook.replica = self.steps.replica
            self._hooks.append(hook)
            self._record_session()
        return hook

    def _record_session(self) -> None:
        if not self.has_sessions:
            self.has_sessions = True
            self._process.on_first_session()

    def _end(self, loop: ScriptLoop) -> None:
        with self.lock:
            self.record_unreached(loop.stack)
            self._process.stop()

    def _record_warning(self, warning: object) -> None:
        known = [finding.message for finding in self._report.findings]
        if not isinstance(warning, diagnostics.Diagnostic) or warning.message in known:
            return
        # After a shortened loop, training resumes at a step that the real job never has.
        is_resumed = TRAINING in self.budget.shortened_phases
        if not (is_resumed and warning.kind is diagnostics.Kind.LOOP_SIZE):
            self._report.add(from_errors.of_diagnostic(warning))

    def _count(self, step: StepGraph, loop: ScriptLoop) -> None:
        with self.lock:
            if self.steps is not None and step.summary is not None:
                self.steps.digests.append(step.summary.digest)
                self.steps.summaries[step.summary.digest] = step.summary
            self._report.training_steps += step.is_training
            self._report.inference_steps += not step.is_training
            other = loop.phase if loop.phase and loop.phase != TRAINING else INFERENCE
            self._report.add_phase(TRAINING if step.is_training else other)
            self._advance(step, loop)
            if step.device_graph.graph.building_function:
                self._eager_code.after_step(step, loop)

    def _count_gradient(self, loop: ScriptLoop) -> None:
        """Count a tape's gradient that has not run on the device. It may only have been traced."""
        line = next(iter(loop.stack), None)
        if not porting.is_eager_script() or any(name in sys.modules for name in _DEPLOYMENT):
            return
        with self.lock:
            if global_npu_ctx() is None:  # Its functions are unseen, so no loop could be ended.
                self._has_trained_on_host = True
                self._report.add(porting.device_not_opened(line))
                self._process.stop()
            if tf.executing_eagerly():
                self._eager_training = self._eager_training or [line]
                self._record_session()
                self.budget.before_step(loop, is_training=True, asks_to_stop=False)
                self.budget.after_step(loop, is_training=True)
                self._lines_run.update(loop.stack)

    def _count_on_host(self, step: StepGraph, loop: ScriptLoop) -> None:
        with self.lock:
            if not self._has_trained_on_host:
                self._has_trained_on_host = True
                self._report.add(porting.training_on_host(next(iter(loop.stack), None)))
                self._record_session()
            self._advance(step, loop)
            is_unported = not self._hooks and not self._process.has_imported_adapter
            if is_unported and self.budget.is_done(loop):
                self._process.stop()

    def _advance(self, step: StepGraph, loop: ScriptLoop) -> None:
        self.budget.can_train = self.budget.can_train or step.graph_has_gradients
        self.budget.after_step(loop, step.is_training)
        self._lines_run.update(loop.stack)
