"""What a comparison finds, as text and as JSON."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.base.messages import count, paragraph
from npu_bridge.base.tables import Table, printable
from npu_bridge.compare.accuracy import blame
from npu_bridge.compare.accuracy.blame import Culprit, percent
from npu_bridge.compare.accuracy.difference import Difference
from npu_bridge.compare.accuracy.mixlist import AdviceTarget, Mixlist
from npu_bridge.compare.dumps import DumpedOp
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.graph.traced_op import BACKWARD

FORMAT_VERSION = 1
ADVICE_HEADING = "If the runs' results differ all the same, try this next:"
_NO_FILE = "No --keep_dtype file can mend this. See the remedies."
_FOR_CONVERTED = [
    "Compare on the very inputs that go wrong, as the program prepares them.",
    "See that the program's own preparation, its AIPP file and --input_format match the training.",
    "Many small roundings can add up. Try --precision_mode=allow_fp32_to_fp16, which lowers least.",
]
_IS_MODE_SET = (
    "The dumps are equal. See that one run has a precision_mode, and that NPU_BRIDGE_PRECISION "
    "does not switch it off."
)
_FROM_ONE_CHECKPOINT = (
    "Compare a later step, since values may leave the range of 16 bits only as training goes on. "
    "Take one checkpoint from just before the losses part, start both runs from it with the same "
    'data, and dump their first step with dump_step="0".'
)
_NO_GRADIENTS = (
    "These dumps hold no gradients. If it is training that differs, dump a training step, without "
    "dump_layer."
)
_OTHER_SEED = (
    "Run the reference again with another seed. If its results move as much, rounding is not the "
    "cause."
)
_COLUMNS = (
    "Error",
    "Cosine",
    "Largest",
    "Relative",
    "Overflows",
    "Underflows",
    "Step",
    "Type",
    "Op",
)


class Measured(NamedTuple):
    """An op, at the step where it differs most."""

    node: DumpedOp
    step: int
    difference: Difference


class Verdict(NamedTuple):
    """A culprit, at the first step where it is one."""

    node: DumpedOp
    step: int
    culprit: Culprit

    def heading(self) -> str:
        node = self.node
        where = f"{SourceLine(node.file, node.line)}: " if node.file and node.line else ""
        return f"{where}{self.culprit.cause.value} in {node.op} ({node.type}), at step {self.step}"


@dataclass
class Mending:
    """What it does to a converted model to keep the culprits in float32."""

    #: The error of each output, as converted and with the ops `kept`.
    before: dict[str, float]
    after: dict[str, float]
    kept: list[str]
    #: The culprits that this does not mend.
    left: list[str]
    path: str | None = None

    def lines(self) -> Iterator[str]:
        for name, error in self.before.items():
            mended = f", and by {percent(self.after[name])} once mended" * bool(self.kept)
            yield f"The output {name} is off by {percent(error)}{mended}."
        if self.kept and self.path:
            flag = shlex.quote(f"--keep_dtype={self.path}")
            yield f"To keep {count(len(self.kept), 'op')} in float32, convert again with {flag}"
        if self.left:
            yield f"That file cannot mend {', '.join(self.left)}." if self.kept else _NO_FILE


@dataclass
class SessionReport:
    name: str
    steps: list[int] = field(default_factory=list)
    #: The error from which a tensor counts as wrong.
    limit: float = blame.FLOAT16_LIMIT
    #: In the order of the data flow.
    ops: dict[str, Measured] = field(default_factory=dict)
    culprits: dict[str, Verdict] = field(default_factory=dict)


@dataclass
class ComparisonReport:
    reference: Path
    other: Path
    sessions: list[SessionReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The notes that say what could not be compared. With any, no run is cleared.
    gaps: list[str] = field(default_factory=list)
    mixlist: Mixlist | None = None
    mixlist_path: str | None = None
    #: That of the other run.
    target: AdviceTarget = field(default_factory=AdviceTarget)
    #: Only if a converted model was run, and not two dumps compared.
    mending: Mending | None = None

    @property
    def culprits(self) -> list[Verdict]:
        return [verdict for session in self.sessions for verdict in session.culprits.values()]

    @property
    def step_count(self) -> int:
        return sum(len(session.steps) for session in self.sessions)

    def summary(self) -> str:
        ops = [(op, session.limit) for session in self.sessions for op in session.ops.values()]
        wrong = sum(op.difference.error > limit for op, limit in ops)
        chip = f" on the {self.target.chip.name}" if self.target.chip else ""
        compared = (
            f"Compared {count(len(ops), 'op')} over {count(self.step_count, 'step')}{chip}, with "
            f"{self.reference} as the reference:"
        )
        limit = percent(max(session.limit for session in self.sessions))
        if self.culprits:
            culprits = count(len(self.culprits), "culprit")
            return f"{compared} {culprits}, and {count(wrong, 'op')} off by over {limit}."
        if self.gaps:
            return f"{compared} no verdict, since the comparison is incomplete."
        if wrong:
            return f"{compared} no culprit. Ordinary rounding puts {wrong:,} off by over {limit}."
        return f"{compared} no culprit, and none is off by over {limit}."

    def outcome(self) -> list[str]:
        return list(self.mending.lines()) if self.mending else []

    def advice(self) -> list[str]:
        """Say what to try next if there is no culprit, and the runs' results still differ."""
        if self.culprits or self.gaps:
            return []
        if self.target.is_converted:
            return _FOR_CONVERTED
        ops = [(op, session.limit) for session in self.sessions for op in session.ops.values()]
        steps = [_FROM_ONE_CHECKPOINT]
        if not any(op.difference.error for op, _ in ops):
            steps.insert(0, _IS_MODE_SET)
        elif wrong := [op for op, limit in ops if op.difference.error > limit]:
            first = min(wrong, key=lambda op: op.step)
            steps.append(
                f"Look at {first.node.op} ({first.node.type}), which is off by "
                f"{percent(first.difference.error)} at step {first.step}. Build the part that "
                "leads to it in keep_dtype_scope(), and see whether the results come closer."
            )
        if not any(op.node.phase == BACKWARD for op, _ in ops):
            steps.append(_NO_GRADIENTS)
        return [*steps, _OTHER_SEED]

    def to_text(self, top: int) -> str:
        return "\n".join(self._lines(top))

    def to_json(self) -> str:
        content = {
            "format_version": FORMAT_VERSION,
            "ok": not self.culprits and not self.gaps,
            "complete": not self.gaps,
            "culprits": [
                _fields(verdict.node, verdict.step, verdict.culprit.difference)
                | {"cause": verdict.culprit.cause.value, "message": verdict.culprit.evidence()}
                | {"remedy": verdict.culprit.remedy(self.target), "session": session.name}
                for session in self.sessions
                for verdict in session.culprits.values()
            ],
            "reference": str(self.reference),
            "soc": self.target.chip and self.target.chip.name,
            "model": self.mending and _model_fields(self.mending),
            "steps": self.step_count,
            "notes": self.notes,
            "advice": self.advice(),
            "mixlist": self.mixlist,
            "mixlist_path": self.mixlist_path,
            "ops": [
                _fields(*op) | {"session": session.name}
                for session in self.sessions
                for op in session.ops.values()
            ],
        }
        return json.dumps(content, indent=2, allow_nan=False)

    def _lines(self, top: int) -> Iterator[str]:
        for verdict in self.culprits:
            yield printable(verdict.heading())
            yield paragraph(verdict.culprit.evidence())
            yield paragraph(printable(f"Remedy: {verdict.culprit.remedy(self.target)}")) + "\n"
        ops = (op for session in self.sessions for op in session.ops.values())
        worst = sorted(ops, key=lambda op: -op.difference.error)[:top]
        if worst and worst[0].difference.error:
            yield from table(
                "The largest errors", (op for op in worst if op.difference.error)
            ).as_text()
            yield ""
        yield from map(printable, [*self.notes, *self.outcome()])
        if advice := self.advice():
            yield ADVICE_HEADING
            yield from (paragraph(printable(f"{n}. {text}")) for n, text in enumerate(advice, 1))
        if self.mixlist_path:
            yield printable(f"Suggested modify_mixlist file: {self.mixlist_path}")
        elif self.mixlist and not self.mending:
            yield "--mixlist writes the modify_mixlist file that keeps the culprits in float32."
        yield printable(self.summary())


def table(title: str, ops: Iterable[Measured]) -> Table:
    rows = [
        [
            *(f"{seen.error:.1e}", f"{seen.cosine:.6f}"),
            *(f"{seen.max_absolute:.1e}", f"{seen.max_relative:.1e}"),
            *(f"{seen.overflows:,}", f"{seen.underflows:,}", str(step), node.type, node.op),
        ]
        for node, step, seen in ops
    ]
    return Table(title, _COLUMNS, list(rows), range(7))


def _model_fields(mending: Mending) -> dict[str, Any]:
    def finite(error: float) -> float | None:
        return error if math.isfinite(error) else None

    outputs = [
        {"name": name, "error": finite(error), "mended_error": finite(mending.after[name])}
        for name, error in mending.before.items()
    ]
    kept = {"keep_dtype": mending.kept, "keep_dtype_path": mending.path, "unmended": mending.left}
    return {"outputs": outputs, **kept}


def _fields(node: DumpedOp, step: int, seen: Difference) -> dict[str, Any]:
    figures = {
        "error": seen.error,
        "cosine": seen.cosine,
        "max_absolute_error": seen.max_absolute,
        "max_relative_error": seen.max_relative,
    }
    return {
        **{key: getattr(node, key) for key in ("op", "type", "phase", "file", "line")},
        "step": step,
        **{key: value if math.isfinite(value) else None for key, value in figures.items()},
        **{key: getattr(seen, key) for key in ("overflows", "underflows", "non_finite")},
    }
