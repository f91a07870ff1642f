"""The tables that ``npu-bridge profile`` shows, in a terminal or on a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from npu_bridge.base.tables import Table
from npu_bridge.profiles import records


def label(phase: str) -> str:
    return phase.replace("_", " ")


def milliseconds(microseconds: float) -> str:
    return f"{microseconds / 1000:,.3f}"


def headline(summary: records.Profile) -> str:
    count = summary.step_count
    text = f"NPU {summary.device}: {count:,} step{'s' * (count != 1)}"
    text += f" in {summary.total_us / 1e6:,.3f} s."
    if 0 < summary.traced_steps < count:
        text += f" The first {summary.traced_steps:,} were traced."
    return text


def tables(summary: records.Profile, top: int) -> Iterator[Table]:
    if summary.steps:
        yield _phases(summary.steps)
    if summary.ops:
        yield _types(summary.ops, top)
        yield _ops(summary.ops, top)


def _phases(steps: Sequence[records.StepTime]) -> Table:
    title = "Mean step, without the first, which warms up" if steps[1:] else "The step"
    steps = steps[1:] or steps
    times: dict[str, float] = {
        part: sum(step.parts()[part] for step in steps) for part in steps[0].parts()
    }
    total = times["total"] = sum(step.total_us for step in steps)
    rows: list[Sequence[str]] = [
        (label(part), milliseconds(time / len(steps)), _share(time, total))
        for part, time in times.items()
    ]
    return Table(title, ("Phase", "ms", "Share"), rows, range(1, 3))


def _types(ops: Sequence[records.OpTime], top: int) -> Table:
    nanoseconds: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for op in ops:
        nanoseconds[op.type] += round(op.total_us * 1000)
        calls[op.type] += op.calls
    total = nanoseconds.total()
    rows: list[Sequence[str]] = [
        (milliseconds(time / 1000), _share(time, total), f"{calls[name]:,}", name)
        for name, time in nanoseconds.most_common(top)
    ]
    return Table("Top types of op", ("Total ms", "Share", "Calls", "Type"), rows, range(3))


def _ops(ops: Sequence[records.OpTime], top: int) -> Table:
    total = sum(op.total_us for op in ops)
    rows: list[Sequence[str]] = [
        (
            *(milliseconds(op.total_us), _share(op.total_us, total), f"{op.calls:,}"),
            *(label(op.phase), op.type, op.name),
        )
        for op in sorted(ops, key=lambda op: -op.total_us)[:top]
    ]
    return Table("Top ops", ("Total ms", "Share", "Calls", "Phase", "Type", "Op"), rows, range(3))


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
