"""Compares two dumps step by step."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from npu_bridge.base.messages import show
from npu_bridge.compare import coverage, dumps, graphs
from npu_bridge.compare.accuracy import blame, mixlist
from npu_bridge.compare.accuracy.blame import Blame, Cause
from npu_bridge.compare.accuracy.difference import Difference
from npu_bridge.compare.accuracy.trace import Iteration, Trace, op_of
from npu_bridge.compare.dumps import DumpedOp, Index
from npu_bridge.compare.graphs import MismatchError
from npu_bridge.compare.report import ComparisonReport, Measured, SessionReport, Verdict
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.traced_op import BACKWARD, FORWARD, TracedOp
from npu_bridge.runtime import chip_named

_Measurements = dict[str, dict[Iteration, Difference]]
_SAME_START = "Give both runs the same seeds, checkpoint and data"


class _OtherDataError(MismatchError):
    """One step cannot be compared. Others still may."""


def compare(first: Path, second: Path) -> ComparisonReport:
    """Compare two dumps. The reference is `first`, unless only that has a precision mode.

    Raises:
        ValueError: A folder cannot be read, or the two do not belong together.
    """
    sessions = dumps.sessions_in(first), dumps.sessions_in(second)
    try:
        if len(sessions[0]) != len(sessions[1]):
            raise MismatchError(
                f"they hold {len(sessions[0])} and {len(sessions[1])} sessions. Name the folder "
                f"of one session in each, such as {show(str(sessions[0][-1].folder))}"
            )
        starts = (next(step for s in side for step in s.steps.values()) for side in sessions)
        modes = [dumps.read_index(step).precision_mode for step in starts]
        is_swapped = _lowers(modes[0]) and not _lowers(modes[1])
        report = ComparisonReport(*((second, first) if is_swapped else (first, second)))
        pairs = zip(*(reversed(sessions) if is_swapped else sessions), strict=True)
        _Comparison(report).run(list(pairs))
    except MismatchError as error:
        names = f"{show(str(first))} and {show(str(second))}"
        raise MismatchError(f"{names} do not belong together: {error}.") from None
    return report


def _lowers(mode: str | None) -> bool:
    return mode is not None and "origin" not in mode


class _Comparison:
    def __init__(self, report: ComparisonReport) -> None:
        self._report = report
        self._notes = report.notes
        self._kept: set[str] = set()
        self._moves: dict[str, str] = {}

    def run(self, pairs: list[tuple[dumps.DumpedSession, ...]]) -> None:
        report, refusal = self._report, None
        work = [(a, b, step) for a, b in pairs for step in a.steps if step in b.steps]
        if not work:
            first, second = (show(list(session.steps)) for session in pairs[0])
            raise MismatchError(f"they have no step in common, but {first} and {second}")
        for a, b in pairs:
            coverage.check_steps(a, b, report)
            coverage.check_steps(b, a, report)
        sessions = {a.folder: SessionReport(b.folder.name) for a, b in pairs}
        shape = "{l_bar}{bar}| {elapsed}<{remaining}"
        with tqdm(
            total=len(work), bar_format=shape, delay=1, leave=False, disable=None
        ) as self._bar:
            for a, b, step in work:
                is_start = step == 0 and (a, b) == pairs[0]
                try:
                    self._step(a.steps[step], b.steps[step], sessions[a.folder], is_start)
                except _OtherDataError as error:
                    refusal = refusal or error
        report.sessions = [session for session in sessions.values() if session.steps]
        if refusal and not report.sessions:
            raise refusal
        if refusal:
            left_out = len(work) - report.step_count
            report.gaps.append(f"{left_out} of {len(work)} steps are left out: {refusal}.")
        report.notes = list(dict.fromkeys([*report.gaps, *self._notes]))
        report.mixlist = mixlist.keeping(self._kept, self._moves, report.target.chip)

    def _step(self, first: Path, second: Path, session: SessionReport, is_start: bool) -> None:
        a, b = dumps.read_index(first), dumps.read_index(second)
        chip = chip_named(b.soc, f"The soc of {second}") if b.soc else None
        self._report.target = mixlist.AdviceTarget(chip, bool(b.converted))
        graph = graphs.common_graph(a, b, self._notes)
        coverage.check_ops(first, a, b, self._report)
        coverage.check_ops(second, b, a, self._report)
        measured = self._measure(first, a, second, b, graph)
        ops = [TracedOp(n.op, n.kind, n.inputs, n.phase, bool(n.fetched)) for n in graph.values()]
        trace = Trace(ops, _constants(graph) | measured)
        drifted = _drifted(trace, graph, a, b, is_start)
        session.limit = max(session.limit, _limit(b, measured))
        session.steps.append(a.step)
        for name in dict.fromkeys(map(op_of, measured)):
            for _, seen in trace.results(trace.ops[name]):
                if name not in session.ops or seen.error > session.ops[name].difference.error:
                    session.ops[name] = Measured(graph[name], a.step, seen)

        moves = (b.mixlist or {}).items()
        self._moves |= {op: colour for op, colour in moves if op in card_ops.TABLE}
        for culprit in Blame(trace, session.limit).culprits(drifted):
            name = culprit.op.name
            if culprit.op.phase == BACKWARD and culprit.cause is Cause.OVERFLOW and _scales(graph):
                self._notes.append(
                    "Gradients overflow under a dynamic loss scale, which is how it finds its "
                    "level. Such a step is skipped, so the two runs' weights then differ."
                )
            elif name not in session.culprits:
                session.culprits[name] = Verdict(graph[name], a.step, culprit)
                self._kept.update(op.type for op in culprit.keep)

    def _measure(
        self, first: Path, a: Index, second: Path, b: Index, graph: dict[str, DumpedOp]
    ) -> _Measurements:
        rows, others = graphs.rows_by_tensor(a, graph), graphs.rows_by_tensor(b, graph)
        order = {name: position for position, name in enumerate(graph)}
        keys = sorted(rows.keys() & others.keys(), key=lambda key: (order[op_of(key[0])], key))
        if not keys:
            raise MismatchError("they have no tensor in common. Use one dump_layer and dump_mode")
        total, varying = sum(math.prod(rows[key].shape) for key in keys), _after_jumps(graph)
        measured: _Measurements = defaultdict(dict)
        for tensor, iteration in keys:
            row, other = rows[tensor, iteration], others[tensor, iteration]
            if row.shape != other.shape:
                if op_of(tensor) in varying:
                    self._notes.append(
                        "Tensors whose shapes differ after a test or a choice are not compared."
                    )
                    continue
                raise MismatchError(f"{show(tensor)} has the shapes {row.shape} and {other.shape}")
            seen = measured[tensor][iteration] = Difference()
            for pair in zip(dumps.pieces(first, row), dumps.pieces(second, other), strict=False):
                seen.add(Difference.between(*pair))
                self._bar.update(pair[0].size / total)
        return measured


def _after_jumps(graph: dict[str, DumpedOp]) -> set[str]:
    """Find the ops whose shapes rounding may change, such as the boxes that pass a test."""
    found: set[str] = set()
    for name, node in graph.items():
        jumps = node.kind in facts.JUMPS and node.kind != "Cast"
        if jumps or not found.isdisjoint(map(op_of, node.inputs)):
            found.add(name)
    return found


def _constants(graph: dict[str, DumpedOp]) -> _Measurements:
    values = {name: np.array(node.value) for name, node in graph.items() if node.value}
    return {f"{name}:0": {(): Difference.between(x, x)} for name, x in values.items()}


def _is_backward_function(graph: dict[str, DumpedOp]) -> bool:
    """Whether the step is a tape's backward pass alone. It is fed the forward pass's results."""
    passive = facts.PLACEHOLDERS | facts.VARIABLES | facts.READS_VARIABLE | facts.MOVES
    computing = (n for n in graph.values() if n.inputs and n.kind not in passive)
    phases = {node.phase for node in computing if node.kind not in facts.READS_NO_VALUES}
    return BACKWARD in phases and FORWARD not in phases


def _drifted(
    trace: Trace, graph: dict[str, DumpedOp], a: Index, b: Index, is_start: bool
) -> list[str]:
    """Find the weights that earlier steps may have moved apart. Other sources must be equal."""
    drifted, is_backward = [], _is_backward_function(graph)
    for name, node in graph.items():
        is_weight = node.source == "weight" or (node.kind in facts.VARIABLES and not is_start)
        is_weight |= is_backward and not is_start and node.kind in facts.PLACEHOLDERS
        is_outside = node.source or node.kind in facts.PLACEHOLDERS
        error = trace.error(trace.ops[name]) if is_weight or is_outside else 0.0
        if is_weight:
            if is_start and (error or 0) > blame.FLOAT16_LIMIT:
                raise MismatchError(f"they start from other weights in {show(name)}. {_SAME_START}")
            if error or (error is None and not is_start):
                drifted.append(name)
        elif error and not any(trace.error(source) for source in trace.sources(trace.ops[name])):
            raise _OtherDataError(
                f"{show(name)} gives other values at step {a.step}. {_SAME_START}"
            )
    for name, checksum in (a.fed or {}).items():
        if (b.fed or {}).get(name, checksum) != checksum and not is_backward:
            raise _OtherDataError(
                f"{show(name)} is fed other values at step {a.step}. {_SAME_START}"
            )
    return drifted


def _limit(index: Index, measured: _Measurements) -> float:
    changed = [seen for found in measured.values() for seen in found.values() if seen.error]
    rounded = [seen for seen in changed if seen.is_rounded and seen.size > 8]
    # A dump without ops records no precision mode, so its values must show the type.
    looks_so = bool(rounded) and not any(seen.beyond_bfloat16 for seen in rounded)
    is_bfloat16 = re.search("bf(loat)?16", index.precision_mode or "") if index.ops else looks_so
    return blame.BFLOAT16_LIMIT if is_bfloat16 else blame.FLOAT16_LIMIT


def _scales(graph: dict[str, DumpedOp]) -> bool:
    """Whether there is a dynamic loss scale. Scripts fetch it by this name."""
    if any(n.kind in facts.VARIABLES and n.op.endswith("loss_scale") for n in graph.values()):
        return True
    # A function's variables have no names. There, the overflow flag selects the value to store.
    stored = (op_of(n.inputs[-1]) for n in graph.values() if n.kind in facts.STORES and n.inputs)
    is_selected = any(name in graph and graph[name].type == "SelectV2" for name in stored)
    return is_selected and any("NpuGetFloatStatus" in name for name in graph)
