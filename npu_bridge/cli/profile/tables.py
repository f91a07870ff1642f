"""The tables that ``npu-bridge profile`` shows, in a terminal or on a page."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from npu_bridge.base import profile_files
from npu_bridge.base.messages import count
from npu_bridge.base.tables import Table, printable


def label(phase: str) -> str:
    return phase.replace("_", " ")


def milliseconds(microseconds: float) -> str:
    return f"{microseconds / 1000:,.3f}"


def headline(summary: profile_files.Profile) -> str:
    steps = summary.step_count
    device = f"NPU {summary.device}" + (f" ({summary.soc})" if summary.soc else "")
    text = f"{device}: {count(steps, 'step')} in {summary.total_us / 1e6:,.3f} s."
    if 0 < summary.traced_steps < steps:
        text += f" The first {summary.traced_steps:,} were traced."
    return text


def activity(summary: profile_files.Profile) -> str:
    """Say whether the session trained or evaluated."""
    if summary.modes:
        verbs = {
            profile_files.TRAINING: "trained",
            profile_files.EVALUATION: "evaluated or predicted",
        }
        parts = (f"{verbs.get(m, 'ran')} for {count(n, 'step')}" for m, n in summary.modes.items())
        return f"The session {', and '.join(parts)}."
    if not (summary.steps or summary.ops):
        return "The profile does not record what the session did."
    trained = any(step.backward_us for step in summary.steps) or any(
        op.phase == profile_files.BACKWARD for op in summary.ops
    )
    return f"The traced steps {'trained' if trained else 'evaluated or predicted'}."


def after_warm_up(steps: Sequence[profile_files.StepTime]) -> list[profile_files.StepTime]:
    """Return all but the first step of each mode."""
    first = {step.mode: step for step in reversed(steps)}
    return [step for step in steps if step is not first[step.mode]]


def tables(summary: profile_files.Profile, top: int) -> Iterator[Table]:
    """Yield each mode's tables. They cover the same steps, and give shares of the same time."""
    for mode in dict.fromkeys(row.mode for rows in (summary.steps, summary.ops) for row in rows):
        steps = [step for step in summary.steps if step.mode == mode]
        ops = [op for op in summary.ops if op.mode == mode]
        traced = (summary.traced_modes or {}).get(mode or "", summary.traced_steps)
        noun = printable(f"{mode} step") if mode else "step"
        covered = count(traced, noun)
        if traced > 1:
            covered = f"{count(traced - 1, noun)}, without the first, which warms up"
            steps, ops = steps[1:], [later for op in ops if (later := _without_warm_up(op)).calls]
        if steps:
            yield _phases(f"Mean of {covered}", steps)
        if mode is None and traced > 1:  # An earlier release kept only the ops' totals.
            covered, steps = f"{count(traced, noun)}, with the first, which warms up", summary.steps
        if ops:
            total = sum(step.total_us for step in steps) or sum(op.total_us for op in ops)
            yield _types(f"Top types of op in {covered}", ops, total, top)
            yield _ops(f"Top ops in {covered}", ops, total, top)


def _without_warm_up(op: profile_files.OpTime) -> profile_files.OpTime:
    calls, time = op.calls - (op.warm_up_calls or 0), op.total_us - (op.warm_up_us or 0)
    return dataclasses.replace(op, calls=calls, total_us=time)


def _phases(title: str, steps: Sequence[profile_files.StepTime]) -> Table:
    times: dict[str, float] = {
        part: sum(step.parts()[part] for step in steps) for part in steps[0].parts()
    }
    total = times["total"] = sum(step.total_us for step in steps)
    rows: list[Sequence[str]] = [
        (label(part), milliseconds(time / len(steps)), _share(time, total))
        for part, time in times.items()
    ]
    return Table(title, ("Phase", "ms", "Share"), rows, range(1, 3))


def _types(title: str, ops: Sequence[profile_files.OpTime], total: float, top: int) -> Table:
    nanoseconds: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for op in ops:
        nanoseconds[op.type] += round(op.total_us * 1000)
        calls[op.type] += op.calls
    rows: list[Sequence[str]] = [
        (milliseconds(time / 1000), _share(time / 1000, total), f"{calls[name]:,}", name)
        for name, time in nanoseconds.most_common(top)
    ]
    return Table(title, ("Total ms", "Share", "Calls", "Type"), rows, range(3))


def _ops(title: str, ops: Sequence[profile_files.OpTime], total: float, top: int) -> Table:
    rows: list[Sequence[str]] = [
        (
            *(milliseconds(op.total_us), _share(op.total_us, total), f"{op.calls:,}"),
            *(label(op.phase), op.type, op.name),
        )
        for op in sorted(ops, key=lambda op: -op.total_us)[:top]
    ]
    return Table(title, ("Total ms", "Share", "Calls", "Phase", "Type", "Op"), rows, range(3))


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
