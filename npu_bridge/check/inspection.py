"""Gathers the findings of one process, and decides when its script has run far enough."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from npu_bridge import engine, log, runtime
from npu_bridge.accuracy import mixlist
from npu_bridge.base import diagnostics, environment
from npu_bridge.check import places, ranks, settings
from npu_bridge.check.findings import ERROR, WARNING, Finding, Report
from npu_bridge.check.session import CheckedSession
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.compat.patches import REGISTRY, Patch, When, wrapped
from npu_bridge.compat.tf1 import internals
from npu_bridge.distributed.ranks import world_rank
from npu_bridge.graph.places import Place
from npu_bridge.models import loaded
from npu_bridge.options import Options, from_config_proto

#: A script that can train may evaluate for this many times `steps` before it does.
_PATIENCE = 20

REGISTRY.append(
    Patch(
        When.ASKED,
        "`Estimator.train`, `CheckpointSaverHook`, `sys.excepthook`, by `check`",
        "Report to it",
    )
)


class Inspection:
    def __init__(
        self, steps: int, stop: Callable[[], None], on_first_session: Callable[[], None]
    ) -> None:
        self._on_first_session = on_first_session
        self._steps = steps
        self._stop = stop
        self._so_far = Report()
        self._sessions: list[CheckedSession] = []
        self._can_train = False
        self._idle_training: list[Place | None] = []
        self._undo = contextlib.ExitStack()
        self.lock = threading.RLock()
        #: None until a step with a collective has run.
        self.steps: ranks.RankSteps | None = None

    def install(self) -> contextlib.ExitStack:
        """Closing the result undoes it."""
        undo = self._undo
        undo.enter_context(engine.opening_with(self._open))
        undo.enter_context(loaded.opening_with(self._open_model))
        undo.enter_context(log.listening(self._hear))
        undo.enter_context(wrapped(tf.estimator.Estimator, "train", self._train))
        saver_hook = tf.compat.v1.train.CheckpointSaverHook
        undo.enter_context(wrapped(saver_hook, "after_create_session", self._start_saving))
        return undo

    @property
    def has_sessions(self) -> bool:
        return bool(self._sessions)

    def report(self) -> Report:
        with self.lock:
            report = Report()
            report.merge(self._so_far)
            families: set[str] = set()
            moves: dict[str, str] = {}
            for session in self._sessions:
                needs = session.memory.needs()
                found = Report(session.findings(), sessions=1)
                found.memory_needed, found.memory_capacity = needs.total_bytes, needs.capacity
                report.merge(found)
                families |= session.subject.to_keep
                moves |= session.moves
            report.mixlist = mixlist.keeping(families, moves)
            if not report.training_steps and (finding := self._no_training()):
                report.add(finding)
            return report

    def _no_training(self) -> Finding | None:
        if self._idle_training:
            return Finding(
                "not-trained",
                ERROR,
                "train() took no step on the device, so training has not been checked.",
                "If the job has reached max_steps, raise that or name an empty model_dir.",
                self._idle_training[0],
            )
        if self._can_train and self._so_far.inference_steps:
            return Finding(
                "not-trained",
                WARNING,
                "The graph has gradients, but only inference ran, so training is unchecked.",
                "Run the script in its training mode, on a job that is not finished.",
            )
        return None

    def _open(self, target: str, graph: Any, config: Any) -> CheckedSession | None:
        try:
            options = from_config_proto(config)
            if options is None:
                return None
            session = CheckedSession(graph, options, config, target, self._count)
        except (TypeError, ValueError) as error:
            self._so_far.add(settings.of_error(error))  # The script may catch it.
            raise
        return self._follow(session)

    def _open_model(self, graph: Any, options: Options, **settings: Any) -> engine.DeviceSession:
        if settings["device"] is runtime.host_device():
            return engine.DeviceSession(graph, options, **settings)
        return self._follow(CheckedSession(graph, options, None, "", self._count, **settings))

    def _follow(self, session: CheckedSession) -> CheckedSession:
        with self.lock:
            self._sessions.append(session)
            if len(self._sessions) == 1:
                self._on_first_session()
        return session

    def _hear(self, warning: object) -> None:
        known = [finding.message for finding in self._so_far.findings]
        if isinstance(warning, diagnostics.Diagnostic) and warning.message not in known:
            self._so_far.add(settings.of_diagnostic(warning))

    def _count(self, step: StepGraph) -> None:
        with self.lock:
            counts = self._so_far
            if step.outline is not None:
                self.steps = self.steps or ranks.RankSteps(
                    environment.variable("JOB_ID"), world_rank()
                )
                self.steps.digests.append(step.outline.digest)
                self.steps.outlines[step.outline.digest] = step.outline
            if step.is_training:
                counts.training_steps += 1
                is_enough = counts.training_steps >= self._steps
            else:
                counts.inference_steps += 1
                self._can_train = self._can_train or step.graph_has_gradients
                waits = self._can_train or self._idle_training
                limit = self._steps * (_PATIENCE if waits else 1)
                is_enough = not counts.training_steps and counts.inference_steps >= limit
            if is_enough:
                self._stop()

    def _train(self, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = stock(*args, **kwargs)
        if not self._so_far.training_steps:
            self._idle_training.append(places.naming(None))
        return result

    def _start_saving(self, stock: Callable[..., Any], hook: Any, session: Any, coord: Any) -> None:
        device = engine.device_session(session)
        if isinstance(device, CheckedSession) and (interval := internals.steps_between_saves(hook)):
            device.subject.checkpoint_intervals[interval] = places.naming("save_checkpoints_steps")
        stock(hook, session, coord)
