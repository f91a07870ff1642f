"""The base class of the rules, and the state that they share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npu_bridge import runtime
from npu_bridge.check.probes.digits import DigitsProbe
from npu_bridge.check.probes.ranges import RangeProbe
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compare.accuracy.mixlist import AdviceTarget
from npu_bridge.engine import DeviceSession
from npu_bridge.graph import tags
from npu_bridge.graph.source_lines import SourceLine


@dataclass
class CheckedSession:
    """One session of the script, and what the hooks and rules have learnt about it."""

    session: DeviceSession
    opened_at: SourceLine | None
    #: The card's default precision mode, if the script names none.
    assumed_mode: str | None
    ranges: RangeProbe
    digits: DigitsProbe
    #: Each distinct step of the model that has run.
    steps: list[StepGraph] = field(default_factory=list)
    #: The numbers of steps between checkpoints, and the line that sets each.
    checkpoint_intervals: dict[int, SourceLine | None] = field(default_factory=dict)
    #: The ops of the forward pass at which values overflow, and those that give inf or NaN.
    overflowing: set[str] = field(default_factory=set)
    non_finite: dict[str, int] = field(default_factory=dict)
    #: Those that gave inf or NaN in the latest step.
    lately_non_finite: set[str] = field(default_factory=set)
    #: The ops through which ids pass after 16 bits have changed them.
    changing_ids: set[str] = field(default_factory=set)
    #: The types of op that the suggested ``modify_mixlist`` keeps in float32.
    to_keep: set[str] = field(default_factory=set)
    #: For each iterator: the dataset that it was last started on, and what that run was fed.
    datasets: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)

    @property
    def is_function(self) -> bool:
        """Whether the session runs a ``tf.function`` of a script for ``npu_device``."""
        return self.session.front_end is not None

    def worded(self, for_sessions: str, for_functions: str) -> str:
        """Return the text that is in the script's own dialect."""
        return for_functions if self.is_function else for_sessions

    @property
    def takes_any_shape(self) -> bool:
        return bool(self.session.options.dynamic_input or self.session.options.dynamic_dims)

    @property
    def mixed_compilation(self) -> str:
        """The option that leaves ops on the host, with what must go for it to be accepted."""
        has_gears = bool(self.session.options.dynamic_dims)
        return "mix_compile_mode" + " with dynamic_input in place of the gears" * has_gears

    @property
    def target(self) -> AdviceTarget:
        converted = self.session.device_graph.graph.get_collection(tags.CONVERTED_KEY)
        return AdviceTarget(self.session.chip, bool(converted))

    @property
    def is_mode_certain(self) -> bool:
        """Whether the script has named its precision mode, or the user the chip that decides it."""
        return self.assumed_mode is None or self.session.chip is not None

    @property
    def gives_inf(self) -> bool:
        """Whether the session's chip is one that overflows to inf, and is set to do so."""
        chip = self.session.chip
        return chip is not None and runtime.overflow_gives_inf(chip.overflow)

    @property
    def assumption(self) -> str:
        """A sentence that says which precision mode was assumed, or nothing."""
        if self.assumed_mode is None:
            return ""
        card = f"the {chip.name}" if (chip := self.session.chip) else "a card"
        return f" No precision_mode is set, so {card} would use {self.assumed_mode} here."


class Watch(NamedTuple):
    """A rule's request to be called after each run, with the feeds and the values of `fetches`."""

    fetches: Sequence[str]
    receive: Callable[[Sequence[Any], Sequence[Any]], None]


class Rule:
    """Looks for one kind of fault in one session. A rule overrides the methods that it needs."""

    #: Whether it also applies to a model that is loaded from a file, as through AscendCL.
    is_for_converted_models = False
    #: Whether it also applies to the functions of TensorFlow 2.
    is_for_functions = True

    def __init__(self, checked: CheckedSession) -> None:
        self.checked = checked
        self.options = checked.session.options
        self.found: list[Finding] = []

    def watch(self, step: StepGraph) -> Watch | None:
        """Inspect a distinct step of the model, once, before it first runs."""
        return None

    def watch_export(self, graph: StepGraph) -> None:
        """Inspect what a SavedModel's signature or a frozen graph computes. It is never run."""

    def findings(self) -> Iterable[Finding]:
        """Return the findings. This is called when the script has stopped."""
        return self.found
