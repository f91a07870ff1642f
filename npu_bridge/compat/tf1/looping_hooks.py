"""Makes TensorFlow's hooks count steps correctly when each run is a loop of several steps."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import tensorflow.compat.v1 as tf
from tensorflow.python.training.monitored_session import _HookedSession

from npu_bridge.compat.patches import wrap

Stock = Callable[..., Any]


class LoopResult(NamedTuple):
    steps: int
    #: How many steps the next such run will take, if its input lasts.
    next_steps: int
    #: The scalars that its last whole step fetched, by the tensors' names.
    scalars: Mapping[str, Any]


class Looping(Protocol):
    """What the hooks need to know of a session that runs loops of steps."""

    @property
    def last_loop(self) -> LoopResult | None:
        """The result of the latest run that looped."""

    def has_just_skipped(self) -> bool:
        """Whether one of the last steps was skipped, so that the global step stood still."""


@dataclass
class _Run:
    """A monitored session's current run."""

    looping: Looping
    earlier_loop: LoopResult | None
    expected_steps: int
    has_started: bool = False

    @property
    def loop(self) -> LoopResult | None:
        return None if self.looping.last_loop is self.earlier_loop else self.looping.last_loop

    @property
    def steps(self) -> int:
        """The number of steps that the run will take, or has taken."""
        return self.expected_steps if not self.has_started else self.loop.steps if self.loop else 1


@dataclass
class _Schedule:
    """Tracks when a step timer is due. Counting from the step at which it fired would drift."""

    #: The first step at which the timer is due and has not fired. None until it has fired.
    due: int | None = None
    #: The step that the hook last asked about. Before a run, that is the run's first step.
    asked: int | None = None
    was_asked_before_run: bool = False
    #: A hook that counts its own runs counts loops, as on a card.
    counts_runs: bool = False

    def last_step(self, step: int, run: _Run) -> int:
        """Return the last step of `run`, for the `step` that a hook has asked about."""
        return step + run.steps - 1 if step == self.asked and self.was_asked_before_run else step


_current_run: contextvars.ContextVar[_Run | None] = contextvars.ContextVar("run", default=None)


def install(looping_of: Callable[[Any], Looping | None], on_skip: Callable[[], None]) -> None:
    """Patch the hooks. `looping_of` gives a session's `Looping`, or None to leave it alone."""

    def initialize(stock: Stock, hooked: Any, sess: Any, hooks: Any) -> None:
        hooked._npu_looping, hooked._npu_expected_steps = looping_of(sess), {}
        if hooked._npu_looping is not None:  # No hook may save before a NaN loss has raised.
            hooks = sorted(hooks, key=lambda hook: not _raises_for_nan(hook))
        stock(hooked, sess, hooks)

    def count_steps(stock: Stock, hook: Any, *args: Any, **kwargs: Any) -> None:
        if (run := _current_run.get()) and run.looping.has_just_skipped():
            hook._last_global_step = None  # Otherwise it warns that the global step is stuck.
            on_skip()
        stock(hook, *args, **kwargs)

    wrap(_HookedSession, "__init__", initialize)
    wrap(_HookedSession, "run", _run)
    wrap(_HookedSession, "_call_hook_before_run", _before_run)
    wrap(tf.train.StepCounterHook, "after_run", count_steps)
    wrap(tf.train.LoggingTensorHook, "after_run", _count_logged_steps)
    wrap(tf.train.SummarySaverHook, "after_run", _read_next_step)
    wrap(tf.train.ProfilerHook, "after_run", _read_next_step)
    wrap(tf.train.SecondOrStepTimer, "reset", _reset)
    wrap(tf.train.SecondOrStepTimer, "should_trigger_for_step", _is_due)
    wrap(tf.train.SecondOrStepTimer, "update_last_triggered_step", _fire)


def _raises_for_nan(hook: Any) -> bool:
    return isinstance(hook, tf.train.NanTensorHook) and hook._fail_on_nan_loss


def _run(stock: Stock, hooked: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
    run, kind = None, tuple(getattr(fetch, "name", None) for fetch in tf.nest.flatten(fetches))
    if (looping := hooked._npu_looping) is not None:
        run = _Run(looping, looping.last_loop, hooked._npu_expected_steps.get(kind, 1))
    token = _current_run.set(run)
    try:
        return stock(hooked, fetches, *args, **kwargs)
    except tf.errors.OutOfRangeError:
        # No hook has seen this loop's loss, and one saves at the end.
        scalars = run.loop.scalars if run and run.loop else {}
        for hook in filter(_raises_for_nan, hooked._hooks):
            if (name := getattr(hook._loss_tensor, "name", "")) in scalars:
                hook.after_run(None, tf.train.SessionRunValues(scalars[name], None, None))
        raise
    finally:
        _current_run.reset(token)
        if run and run.loop:
            hooked._npu_expected_steps[kind] = run.loop.next_steps


def _before_run(stock: Stock, *args: Any) -> Any:
    feeds = stock(*args)
    if run := _current_run.get():
        run.has_started = True
    return feeds


def _count_logged_steps(stock: Stock, hook: Any, *args: Any, **kwargs: Any) -> None:
    stock(hook, *args, **kwargs)
    if run := _current_run.get():
        hook._iter_count += run.steps - 1


def _read_next_step(stock: Stock, hook: Any, run_context: Any, run_values: Any) -> None:
    """Replace the hook's guess, which races the step's update and so may name the wrong loop."""
    stock(hook, run_context, run_values)
    if (run := _current_run.get()) and run.loop:
        hook._next_step = run_context.session.run(hook._global_step_tensor) + 1


def _reset(stock: Stock, timer: Any) -> None:
    stock(timer)
    timer._npu_schedule = _Schedule()


def _is_due(stock: Stock, timer: Any, step: int) -> bool:
    run, schedule = _current_run.get(), vars(timer).get("_npu_schedule")
    if run is None or schedule is None or not timer._every_steps:
        return bool(stock(timer, step))
    if step != schedule.asked:
        schedule.counts_runs = run.steps > 1 and step - 1 == schedule.asked
        schedule.asked, schedule.was_asked_before_run = step, False
    schedule.was_asked_before_run |= not run.has_started
    if run.looping.last_loop is None or schedule.counts_runs or schedule.due is None:
        return bool(stock(timer, step))
    return bool(schedule.last_step(step, run) >= schedule.due)


def _fire(stock: Stock, timer: Any, step: int) -> Any:
    run, schedule = _current_run.get(), vars(timer).get("_npu_schedule")
    if schedule is not None and (every := timer._every_steps):
        if run is None or run.steps == 1:
            schedule.due = step + every
        else:
            last = schedule.last_step(step, run)
            due = last - run.steps + 1 if schedule.due is None else schedule.due
            schedule.due = due + ((last - due) // every + 1) * every
    return stock(timer, step)
