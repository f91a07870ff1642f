"""Finds what one dump holds, or began to write, and the other lacks."""

from __future__ import annotations

import re
from pathlib import Path

from npu_bridge.base.messages import count, show
from npu_bridge.compare.dumps import DumpedSession, Index, read_index
from npu_bridge.compare.report import ComparisonReport
from npu_bridge.graph import facts


def check_steps(session: DumpedSession, other: DumpedSession, report: ComparisonReport) -> None:
    """Report the steps that `session` lacks. Those that the user left out are only noted."""
    name = show(str(session.folder))
    if session.unfinished:
        report.gaps.append(f"{name} has no index.json for the steps {show(session.unfinished)}.")
    absent = sorted({*other.steps, *other.unfinished} - {*session.steps, *session.unfinished})
    if not absent or session.folder in session.steps.values():  # The user named one step.
        return
    index = read_index(next(iter(session.steps.values()))) if session.steps else None
    if lacking := [step for step in absent if index is None or index.asks_for(step)]:
        report.gaps.append(f"{name} lacks the steps {show(lacking)}, which the other dump has.")
    if skipped := sorted({*absent} - {*lacking}):
        report.notes.append(f"The dump_step of {name} leaves out the steps {show(skipped)}.")


def _branch_of(op: str) -> str | None:
    """Return the prefix of the innermost branch of a ``tf.cond`` that `op` is in."""
    found = re.match(r".*/(then|else)/", op)
    return found[0] if found else None


def _only_stored(index: Index) -> set[str]:
    """Find the ops whose results only go into variables, as a Keras metric's sum does.

    A precision mode runs their float32 copies in their place.
    """
    used: set[str] = set()
    stored: set[str] = set()
    for node in reversed(index.ops or ()):
        if node.op in stored and (node.fetched or node.op in used):
            stored.remove(node.op)
        is_store = node.kind in facts.STORES or node.op in stored
        (stored if is_store else used).update(name.rpartition(":")[0] for name in node.inputs)
    return stored


def check_ops(folder: Path, index: Index, other: Index, report: ComparisonReport) -> None:
    """Report the ops that the step in `folder` runs, and of which only `other` has tensors."""
    name = show(str(folder))
    if index.finished is False:
        report.gaps.append(f"{name} is cut short: the step failed, or could not be written.")
        return
    sides, written = ({getattr(row, key) for row in index.tensors} for key in ("side", "op"))
    absent = {row.op for row in other.tensors if row.side in sides} - written
    if index.dump_layer and index.dump_layer != other.dump_layer:
        if absent:
            report.notes.append(f"One dump_layer leaves out {count(len(absent), 'op')}.")
        return
    if index.ops is not None:
        # A precision mode does not finish a gradient that nothing takes.
        taken = {tensor.rpartition(":")[0] for node in index.ops for tensor in node.inputs}
        absent &= {n.op for n in index.ops if n.phase != "backward" or n.fetched or n.op in taken}
        absent -= _only_stored(index)
    entered = set(map(_branch_of, written))
    if untaken := {op for op in absent if _branch_of(op) not in (None, *entered)}:
        report.notes.append("Branches that only one of the runs has taken are not compared.")
        absent -= untaken
    if absent:
        report.gaps.append(
            f"{name} lacks the tensors of {count(len(absent), 'op')}, such as {show(min(absent))}."
        )
