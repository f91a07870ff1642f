"""What a rule is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from npu_bridge.check.findings import Finding, Place
from npu_bridge.check.ranges import RangeRecorder
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.engine import DeviceSession


class Subject(NamedTuple):
    """One session of the checked script."""

    session: DeviceSession
    opened_at: Place | None
    #: With no mode, the session looks at what a card would lower by default.
    is_probe: bool
    ranges: RangeRecorder
    #: Every how many steps a hook saves a checkpoint, and where the script says so.
    checkpoint_intervals: dict[int, Place | None]


class Look(NamedTuple):
    """After each run of a step, `receive` gets what that was fed and the values of `fetches`."""

    fetches: Sequence[str]
    receive: Callable[[Sequence[Any], Sequence[Any]], None]


class Rule:
    """Each session has one of each. A rule overrides either method, or both."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.options = subject.session.options
        self.found: list[Finding] = []

    def watch(self, step: StepGraph) -> Look | None:
        """Called once for each kind of step of the model, before it first runs."""
        return None

    def findings(self) -> Iterable[Finding]:
        """Called when the script has stopped."""
        return self.found
