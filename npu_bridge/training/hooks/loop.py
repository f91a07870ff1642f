"""The hooks that set up a device loop."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.compat.tf1 import internals
from npu_bridge.options.table import OPTIONS


class SetIterationsVarHook(tf.train.SessionRunHook):
    """Sets how many steps each run of the op named ``IterationOp`` takes."""

    def __init__(self, iterations_per_loop: int | None = None) -> None:
        if iterations_per_loop is not None:
            OPTIONS["iterations_per_loop"].check("iterations_per_loop", iterations_per_loop)
        self._size = iterations_per_loop

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        if self._size is not None and (device := engine.device_session(session)):
            device.loops.sizes[None] = self._size


class StopLoopAtStepHook(tf.train.SessionRunHook):
    """Shortens the last loop, so that training stops exactly where `stop_hooks` want it to."""

    def __init__(self, loop_size: int, stop_hooks: Sequence[tf.train.StopAtStepHook]) -> None:
        self._loop_size = loop_size
        self._stop_hooks = stop_hooks

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        device = engine.device_session(session)
        if device is None:
            return
        global_step = tf.train.get_global_step(session.graph)
        first_step = int(session.run(global_step))
        last_step = min(internals.last_step_of(hook, first_step) for hook in self._stop_hooks)
        device.loops.limit = engine.StepLimit(global_step.op.name, last_step)
        if (last_step - first_step) % self._loop_size:
            diagnostics.warn(
                Kind.LOOP_SIZE,
                f"iterations_per_loop={self._loop_size} does not divide the "
                f"{last_step - first_step} steps to take. The last loop is shortened here, but a "
                "card would finish it and overshoot.",
                "Make the number of steps a multiple of iterations_per_loop.",
                about="iterations_per_loop",
            )
