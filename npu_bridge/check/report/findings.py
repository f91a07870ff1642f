"""What a check finds, and the report that holds it."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

from npu_bridge.base.messages import count, must_be, paragraph
from npu_bridge.check.report.kinds import KINDS
from npu_bridge.compare.accuracy.mixlist import Mixlist
from npu_bridge.graph.source_lines import SourceLine

ERROR, WARNING, NOTE = GRADES = ("error", "warning", "note")
#: The phases of a job that run steps.
TRAINING, EVALUATION, PREDICTION, INFERENCE = "training", "evaluation", "prediction", "inference"
#: The kind of finding that stands for a fault of the check itself.
CRASH = "check-crashed"
#: A figure in a message, with its unit.
_FIGURE = re.compile(r"(?<![\w'/.-])\d[\d,.e+%-]*( \w+)?")


@dataclass(frozen=True)
class Finding:
    kind: str
    grade: str
    message: str
    remedy: str
    source_line: SourceLine | None = None
    #: The name of the op concerned.
    op: str | None = None
    #: In a check on two chips: the one that has this finding, unless both do.
    only_on: str | None = None

    @property
    def file(self) -> str | None:
        return self.source_line.file if self.source_line else None

    @property
    def line(self) -> int | None:
        return self.source_line.line if self.source_line else None

    @property
    def source(self) -> str:
        """The evidence that this kind of finding rests on."""
        return KINDS[self.kind][1]

    def repeats(self, other: Finding) -> bool:
        """Whether both are about one fault, as seen by two sessions, steps or ranks."""
        if (self.kind, self.source_line) != (other.kind, other.source_line):
            return False
        return (self.op is not None and self.op == other.op) or self._gist() == other._gist()

    def _gist(self) -> str:
        """Return the message without its figures, and without the op's name if it has a line."""
        is_placed = self.op and self.source_line
        return _FIGURE.sub("", self.message.replace(self.op or "", "", 1 if is_placed else 0))


@dataclass
class Report:
    """The result of a check. Its attributes are the keys of the JSON report."""

    findings: list[Finding] = field(default_factory=list)
    training_steps: int = 0
    inference_steps: int = 0
    sessions: int = 0
    #: In bytes: the most that any session needs, and what the device has.
    memory_needed: int = 0
    memory_capacity: int = 0
    mixlist: Mixlist | None = None
    mixlist_path: str | None = None
    #: Such as "training" and "export", in the order in which they first ran.
    phases: list[str] = field(default_factory=list)
    #: The findings that ``pyproject.toml`` says to ignore.
    ignored: list[Finding] = field(default_factory=list)
    #: What kept the user's files as they were: "overlay", "landlock" or "none".
    guard: str = "none"
    #: The name of each chip that the job was checked for, and where its op table comes from.
    chips: dict[str, str] = field(default_factory=dict)
    #: In a check on two chips: what changes from the first to the second.
    changes: list[str] = field(default_factory=list)

    format_version: ClassVar[int] = 1

    def add(self, finding: Finding) -> None:
        """Add `finding`. Of two about one fault, the first is kept unless the second is worse."""
        for index, known in enumerate(self.findings):
            if finding.repeats(known):
                self.findings[index] = min(known, finding, key=lambda f: GRADES.index(f.grade))
                return
        self.findings.append(finding)

    def add_failures(self, failures: list[Finding]) -> None:
        """Add the `failures` whose message is new. A refused option may also end the script."""
        known = {finding.message for finding in self.findings}
        has_nan_loss = any((f.kind, f.grade) == ("non-finite", ERROR) for f in self.findings)
        for failure in failures:
            is_known = has_nan_loss and "NanLossDuringTrainingError" in failure.message
            if not is_known and failure.message not in known:
                self.findings.append(failure)

    def add_phase(self, phase: str) -> None:
        if phase not in self.phases:
            self.phases.append(phase)

    def merge(self, other: Report) -> None:
        """Add the report of another session or process of the same job."""
        for finding in other.findings:
            self.add(finding)
        self.training_steps += other.training_steps
        self.inference_steps += other.inference_steps
        self.sessions += other.sessions
        if other.memory_needed >= self.memory_needed and other.memory_capacity:
            self.memory_needed, self.memory_capacity = other.memory_needed, other.memory_capacity
        self.mixlist = self.mixlist or other.mixlist
        self.chips |= other.chips
        self.phases = list(dict.fromkeys([*self.phases, *other.phases]))

    @property
    def ok(self) -> bool:
        return not self.failures(ERROR)

    def failures(self, level: str) -> list[Finding]:
        """Return the findings whose grade is `level` or worse."""
        if level not in GRADES:
            raise ValueError(must_be("level", f"one of {', '.join(GRADES)}", level))
        return [f for f in self.worst_first() if GRADES.index(f.grade) <= GRADES.index(level)]

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        fields["findings"] = [_to_fields(finding) for finding in self.worst_first()]
        fields["ignored"] = [_to_fields(finding) for finding in self.ignored]
        content = {"format_version": self.format_version, "ok": self.ok, **fields}
        return json.dumps(content, indent=2)

    @classmethod
    def from_json(cls, text: str) -> Report:
        fields = json.loads(text)
        del fields["format_version"], fields["ok"]
        for key in ("findings", "ignored"):
            fields[key] = [_from_fields(**finding) for finding in fields[key]]
        return cls(**fields)

    def to_text(self) -> str:
        from npu_bridge.runtime import format_bytes

        lines = [describe(finding) for finding in self.worst_first()]
        if self.mixlist_path:
            lines.append(f"Suggested modify_mixlist file: {self.mixlist_path}")
        elif self.mixlist:
            lines.append(f"Suggested modify_mixlist content: {json.dumps(self.mixlist)}")
        if self.memory_capacity:
            needed, capacity = map(format_bytes, (self.memory_needed, self.memory_capacity))
            lines.append(f"Memory: about {needed} of the device's {capacity}.")
        grades = [finding.grade for finding in self.findings]
        counts = ", ".join(count(grades.count(grade), grade) for grade in GRADES)
        counts += f", {len(self.ignored)} ignored" * bool(self.ignored)
        lines += (f"Chip: {name}. Its op table is {how}." for name, how in self.chips.items())
        if self.changes:
            lines += ["From the first chip to the second:", *(f"  {c}" for c in self.changes)]
        lines.append(f"Guard: {self.guard}.")
        if self.phases:
            lines.append(f"Phases seen: {', '.join(self.phases)}.")
        lines.append(
            f"Ran {count(self.training_steps, 'training step')} and "
            f"{count(self.inference_steps, 'inference step')}: {counts}."
        )
        return "\n".join(lines)

    def worst_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: GRADES.index(finding.grade))


def _to_fields(finding: Finding) -> dict[str, Any]:
    keys = ("kind", "grade", "message", "remedy", "op", "file", "line", "source", "only_on")
    return {key: getattr(finding, key) for key in keys}


def _from_fields(file: str | None, line: int, source: str, **fields: Any) -> Finding:
    return Finding(source_line=None if file is None else SourceLine(file, line), **fields)


def describe(finding: Finding) -> str:
    where = f"{finding.source_line}: " if finding.source_line else ""
    texts = (finding.message, f"Remedy: {finding.remedy}", f"Source: {finding.source}.")
    chip = f", only on the {finding.only_on}" if finding.only_on else ""
    return "\n".join([f"{where}{finding.grade} [{finding.kind}]{chip}", *map(paragraph, texts), ""])
