"""A session's profile, and the files that hold it. All times are in microseconds."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npu_bridge.base import files, output, stored
from npu_bridge.base.messages import show

FORMAT_VERSION = 1
SUMMARY_FILE, TRACE_FILE = "profile.json", "trace.json"
CLOCK_NOTE = "Times are those of the CPU that ran the emulator. They do not predict a card's."

DATA_WAIT, FORWARD, BACKWARD, UPDATE, COLLECTIVES = PHASES = (
    "data_wait",
    "forward",
    "backward",
    "update",
    "collectives",
)
#: The part of a step in which no op ran.
OTHER = "other"
#: The type and the phase of a `Slice` that is a whole step.
STEP = "step"
#: A step trains if it computes or applies gradients. A prediction counts as evaluation.
TRAINING, EVALUATION = "training", "evaluation"


@dataclass
class OpTime:
    """One op, summed over the traced steps of one mode."""

    name: str
    type: str
    phase: str
    calls: int = 0
    total_us: float = 0.0
    # Profiles of earlier releases have none of these.
    mode: str | None = None
    #: The parts of `calls` and `total_us` that fell in the mode's first step.
    warm_up_calls: int | None = None
    warm_up_us: float | None = None


@dataclass
class StepTime:
    """One traced step. The parts add up to the total."""

    step: int
    total_us: float
    data_wait_us: float
    forward_us: float
    backward_us: float
    update_us: float
    collectives_us: float
    other_us: float
    mode: str | None = None

    def parts(self) -> dict[str, float]:
        return {part: getattr(self, f"{part}_us") for part in (*PHASES, OTHER)}


@dataclass
class Slice:
    """A bar of the timeline. Steps are in lane 0, and no two bars of a lane overlap."""

    name: str
    type: str
    phase: str
    step: int
    lane: int
    start_us: float
    duration_us: float


@dataclass
class Profile:
    device: int
    step_count: int = 0
    #: The time of all steps, traced or not.
    total_us: float = 0.0
    traced_steps: int = 0
    steps: list[StepTime] = field(default_factory=list)
    ops: list[OpTime] = field(default_factory=list)
    #: The number of all steps, and of the traced ones, by mode.
    modes: dict[str, int] | None = None
    traced_modes: dict[str, int] | None = None
    #: The chip, if one was named.
    soc: str | None = None


def write_summary(folder: Path, profile: Profile) -> None:
    header = {"format_version": FORMAT_VERSION, "note": CLOCK_NOTE}
    files.write_json(folder / SUMMARY_FILE, header | dataclasses.asdict(profile))
    for name, rows in (("steps.csv", profile.steps), ("ops.csv", profile.ops)):
        if rows:
            columns = [column.name for column in dataclasses.fields(rows[0])]
            output.write_csv(folder / name, columns, (vars(row).values() for row in rows))


def write_trace(folder: Path, device: int, slices: Sequence[Slice]) -> None:
    """Write the Trace Event format, which Perfetto and ``chrome://tracing`` open."""
    process = {"name": f"Emulated NPU {device} (CPU times)"}
    events: list[dict[str, Any]] = [
        {"ph": "M", "pid": device, "name": "process_name", "args": process}
    ]
    for lane in sorted({bar.lane for bar in slices}):
        label = {"name": f"Ops {lane}" if lane else "Steps"}
        events.append({"ph": "M", "pid": device, "tid": lane, "name": "thread_name", "args": label})
    events += [
        {
            "ph": "X",
            "pid": device,
            "tid": bar.lane,
            "name": bar.name,
            "cat": bar.phase,
            "ts": bar.start_us,
            "dur": bar.duration_us,
            "args": {"type": bar.type, "step": bar.step},
        }
        for bar in slices
    ]
    content = {"format_version": FORMAT_VERSION, "note": CLOCK_NOTE, "traceEvents": events}
    files.write_json(folder / TRACE_FILE, content)


def read_summary(path: Path) -> Profile:
    """Read profile.json. Every failure is a `ValueError` that names the file."""
    return stored.checked(Profile, stored.read(path, FORMAT_VERSION), f"{show(str(path))}: profile")


def read_trace(path: Path) -> list[Slice]:
    """Read the bars of trace.json. Every failure is a `ValueError` that names the file."""
    where = f"{show(str(path))}: traceEvents"
    try:
        bars = [
            {
                **event["args"],
                "name": event["name"],
                "phase": event["cat"],
                "lane": event["tid"],
                "start_us": event["ts"],
                "duration_us": event["dur"],
            }
            for event in stored.read(path, FORMAT_VERSION)["traceEvents"]
            if event["ph"] == "X"
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{where} is not as a session writes it: {show(error)}.") from None
    return stored.checked(list[Slice], bars, where)
