"""What a rule is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npu_bridge.check.probes.digits import DigitsProbe
from npu_bridge.check.probes.ranges import RangeProbe
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.engine import DeviceSession
from npu_bridge.graph.source_lines import SourceLine


@dataclass
class Subject:
    """One session of the checked script."""

    session: DeviceSession
    opened_at: SourceLine | None
    #: The card's default for the way in which the script runs, if the script names no mode.
    assumed_mode: str | None
    ranges: RangeProbe
    digits: DigitsProbe
    #: Every how many steps a hook saves a checkpoint, and where the script says so.
    checkpoint_intervals: dict[int, SourceLine | None] = field(default_factory=dict)
    #: The ops of the forward pass at which values overflow, and those that give inf or NaN.
    overflowing: set[str] = field(default_factory=set)
    non_finite: dict[str, int] = field(default_factory=dict)
    #: The types of op that the suggested ``modify_mixlist`` keeps in float32.
    to_keep: set[str] = field(default_factory=set)
    #: For each iterator: the dataset that it was last started on, and what that run was fed.
    datasets: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)

    @property
    def takes_any_shape(self) -> bool:
        return bool(self.session.options.dynamic_input or self.session.options.dynamic_dims)

    @property
    def assumption(self) -> str:
        """The end of a message about precision."""
        if self.assumed_mode is None:
            return ""
        return f" No precision_mode is set, so a card would use {self.assumed_mode} here."


class Look(NamedTuple):
    """After each run of a step, `receive` gets what that was fed and the values of `fetches`."""

    fetches: Sequence[str]
    receive: Callable[[Sequence[Any], Sequence[Any]], None]


class Rule:
    """Each session has one of each. A rule overrides the methods that it needs."""

    #: Whether it is also for a model that is loaded from a file, as through AscendCL.
    is_for_converted_models = False

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.options = subject.session.options
        self.found: list[Finding] = []

    def watch(self, step: StepGraph) -> Look | None:
        """Called once for each kind of step of the model, before it first runs."""
        return None

    def watch_export(self, graph: StepGraph) -> None:
        """Called for what a SavedModel's signature or a frozen graph computes. It never runs."""

    def findings(self) -> Iterable[Finding]:
        """Called when the script has stopped."""
        return self.found
