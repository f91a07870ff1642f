"""Builds each layout that a request allows, and takes the cheapest that fits."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import Counter
from typing import NamedTuple

from npu_bridge import log, runtime
from npu_bridge.base.messages import show
from npu_bridge.ge.planning.builder import TypedProgram
from npu_bridge.ge.planning.cuts import find_cuts
from npu_bridge.ge.planning.data_parallel import DataPartitioner
from npu_bridge.ge.planning.preparing import prepare
from npu_bridge.ge.planning.report import ShardingReport, describe
from npu_bridge.ge.planning.request import ShardingRequest
from npu_bridge.ge.planning.tensor_parallel import TensorPartitioner
from npu_bridge.ge.planning.units import find_units
from npu_bridge.ge.program import Program, Shard, ShardLayout
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.graph import facts

# These two only rank layouts. They are not a card's figures.
_OPERATIONS_PER_BYTE = 32
_BATCHES_IN_FLIGHT = 8
#: When stages of even cost do not fit, weights may fill this much of a device. Then the least.
_WEIGHT_SHARES = (math.inf, 0.9, 0.7, 0.0)


class ShardingPlan(NamedTuple):
    program: Program
    report: ShardingReport


def shard(name: str, program: Program, request: ShardingRequest) -> ShardingPlan:
    """Return the fastest plan that fits, or raise a `ValueError` with each layout's fault."""
    planner, plans, reasons = _Search(program, request), [], []
    for layout in request.layouts:
        try:
            plans.append(planner.plan(layout))
        except ValueError as error:
            sizes = f"{layout.stages} stages x {layout.replicas} replicas x {layout.ranks} ranks"
            reasons.append(f"As {sizes}: {error}")
    if not plans:
        raise ValueError(f"The graph {show(name)} cannot be sharded. " + " ".join(reasons))
    best = min(plans, key=lambda plan: estimated_time(plan.report))
    if replicated := best.report.replicated:
        log.warn(
            f"In the graph {show(name)}, {len(replicated)} ops cannot be split, and are "
            f"replicated: {show(replicated)}"
        )
    return best


def estimated_time(report: ShardingReport) -> float:
    """Estimate the busiest device's work for one batch, plus the time to fill the pipeline."""
    loads: Counter[int] = Counter()
    for part in report.parts:
        loads[part.device] += part.cost + _OPERATIONS_PER_BYTE * part.received_bytes
    layout = report.layout
    idle = (layout.stages - 1) / (_BATCHES_IN_FLIGHT * layout.virtual_stages)
    return max(loads.values()) * (1 + idle)


class _Search:
    def __init__(self, program: Program, request: ShardingRequest) -> None:
        probes = any(layout.replicas * layout.ranks > 1 for layout in request.layouts)
        self._typed = prepare(program, request.batch_size, probes=probes)
        structure = GraphStructure(*self._typed)
        self._written = sorted(structure.written)
        self._units = find_units(self._typed.program, structure, self._typed.tensors)
        #: An init graph and its like have no work to divide, only variables.
        self._is_setup = not program.inputs and not any(
            node.op in facts.CUBE for node in program.nodes.values()
        )
        if self._is_setup:
            self._units = dataclasses.replace(self._units, cost=self._units.weight)

    def plan(self, layout: ShardLayout) -> ShardingPlan:
        chunks = [p for p in layout.shards() if self._is_setup or p.replica == p.rank == 0]
        if self._is_setup:
            chunks = chunks[: len(self._units.nodes)]
        elif len(chunks) > len(self._units.nodes):
            raise ValueError(
                f"It can be cut into at most {len(self._units.nodes)} pieces, and {len(chunks)} "
                "are needed. No cut falls inside a loop or a cond, or between a variable and its "
                "update."
            )
        elif self._written and layout.replicas * layout.ranks > 1:
            raise ValueError(
                "Tensor and data parallelism are for forward graphs, and this one updates "
                f"{show(self._written[0])}. Use pipeline stages."
            )
        capacity = runtime.get_device(layout.devices[0]).memory.capacity
        room = capacity * layout.ranks / layout.virtual_stages
        tried = []
        for share in _WEIGHT_SHARES:
            cuts = find_cuts(self._units, len(chunks), share * room) if chunks else []
            if cuts not in tried:
                tried.append(cuts)
                plan = self._build(layout, chunks, cuts)
                device, needed = self._fullest(plan.report)
                if needed <= capacity:
                    return plan
        raise ValueError(
            f"NPU {device} would need an estimated {runtime.format_bytes(needed)}, and has "
            f"{runtime.format_bytes(capacity)}."
        )

    def _build(self, layout: ShardLayout, chunks: list[Shard], cuts: list[int]) -> ShardingPlan:
        shards = {
            name: chunk
            for chunk, (start, stop) in zip(chunks, itertools.pairwise(cuts), strict=True)
            for unit in self._units.nodes[start:stop]
            for name in unit
        }
        program = dataclasses.replace(self._typed.program, layout=layout, shards=shards)
        typed, replicated = TypedProgram(program, self._typed.tensors), []
        for kind, count in ((TensorPartitioner, layout.ranks), (DataPartitioner, layout.replicas)):
            if count > 1 and not self._is_setup:
                partitioner = kind(typed, count)
                typed = partitioner.partition()
                replicated += partitioner.unsplit
        return ShardingPlan(typed.program, describe(typed, replicated))

    def _fullest(self, report: ShardingReport) -> tuple[int, int]:
        needs: Counter[int] = Counter()
        for part in report.parts:
            # An initial value is made in its variable's memory.
            needs[part.device] += part.weight_bytes + part.activation_bytes * (not self._is_setup)
        return needs.most_common(1)[0]
