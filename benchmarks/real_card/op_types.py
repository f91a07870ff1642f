"""Compares the types that a compiled model's ops take and give with those that we give them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from benchmarks.real_card.compiled import CompiledOp
from npu_bridge.engine.passes.precision import PrecisionPolicy
from npu_bridge.engine.passes.precision.analysis import PrecisionAnalysis
from npu_bridge.engine.pipeline import PassSettings
from npu_bridge.engine.planning.device_graph import DeviceGraph, variables_in_collections


class Types(NamedTuple):
    takes: frozenset[str]
    gives: frozenset[str]

    def __str__(self) -> str:
        return " to ".join(" and ".join(sorted(side)) or "nothing" for side in self)


class Comparison(NamedTuple):
    op: CompiledOp
    card: Types
    ours: Types


def compare(
    graph: tf.Graph, ops: Iterable[CompiledOp], policy: PrecisionPolicy
) -> Iterator[Comparison]:
    """Compare each op that computes. Of a fused group, only the edges can be compared."""
    device_graph = DeviceGraph(graph, PassSettings(policy), variables_in_collections)
    device_graph.catch_up()
    assert device_graph.precision
    for op in ops:
        if op.computes:
            card = Types(frozenset(dtype for _, dtype in op.inputs), frozenset(op.outputs))
            group = [graph.get_operation_by_name(name) for name in op.originals]
            yield Comparison(op, card, _types_of(group, device_graph.precision.analysis))


def _types_of(group: list[tf.Operation], analysis: PrecisionAnalysis) -> Types:
    inner = {x.name for op in group for x in op.inputs if x.op in group}
    takes, gives = [], []
    for op in group:
        lowering = analysis.lowering(op.name)
        rounded = lowering.inputs if lowering else {}
        takes += [
            rounded.get(position) or analysis[x.name].rounded_to
            for position, x in enumerate(op.inputs)
            if x.dtype == tf.float32 and x.name not in inner
        ]
        gives += [
            analysis[x.name].rounded_to
            for x in op.outputs
            if x.dtype == tf.float32 and x.name not in inner
        ]
    return Types(*(frozenset((t or tf.float32).name for t in side) for side in (takes, gives)))
