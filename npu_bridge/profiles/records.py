"""A session's profile, and the files that hold it. All times are in microseconds."""

from __future__ import annotations

import dataclasses
import json
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from npu_bridge.base import files, output
from npu_bridge.base.messages import must_be, show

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

_MAX_FILE_SIZE = 256 * 1024**2
_MAX_NUMBER = 1e18
T = TypeVar("T")


@dataclass
class OpTime:
    """One op, summed over the traced steps."""

    name: str
    type: str
    phase: str
    calls: int = 0
    total_us: float = 0.0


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
    """Every failure is a `ValueError` that names the file."""
    return _checked(Profile, _read(path), f"{show(str(path))}: profile")


def read_trace(path: Path) -> list[Slice]:
    """Every failure is a `ValueError` that names the file."""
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
            for event in _read(path)["traceEvents"]
            if event["ph"] == "X"
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{where} is not as a session writes it: {show(error)}.") from None
    return _checked(list[Slice], bars, where)


def _read(path: Path) -> dict[str, Any]:
    name = repr(str(path))
    try:
        if path.stat().st_size > _MAX_FILE_SIZE:
            raise ValueError(f"it is larger than {_MAX_FILE_SIZE // 1024**2} MiB")
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{name} cannot be read: {cause}.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(must_be(f"{name}: format_version", str(FORMAT_VERSION), version))
    return typing.cast(dict[str, Any], content)


def _checked(kind: type[T], value: Any, where: str) -> T:
    """Turn a JSON value into `kind`: a record of this module, a list of them or a field's type."""
    result: Any = value
    if dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise ValueError(must_be(where, "an object", value))
        fields = _FIELD_TYPES[kind].items()
        result = kind(*(_checked(t, value.get(key), f"{where}.{key}") for key, t in fields))
    elif typing.get_origin(kind) is list:
        if not isinstance(value, list):
            raise ValueError(must_be(where, "a list", value))
        (item_kind,) = typing.get_args(kind)
        result = [_checked(item_kind, item, f"{where}[{i}]") for i, item in enumerate(value)]
    elif kind is str:
        if not isinstance(value, str):
            raise ValueError(must_be(where, "text", value))
    else:
        is_number = type(value) in (int, float) and 0 <= value < _MAX_NUMBER
        if not is_number or (kind is int and value % 1):
            rule = "an integer >= 0" if kind is int else "a number >= 0"
            raise ValueError(must_be(where, rule, value))
        result = int(value) if kind is int else value
    return typing.cast(T, result)


_FIELD_TYPES: dict[type, dict[str, Any]] = {
    kind: typing.get_type_hints(kind) for kind in (OpTime, StepTime, Slice, Profile)
}
