"""The passes that rewrite a user's graph, in their order.

A pass takes one node and gives the nodes that replace it. One of them keeps the node's name, and
gives the same tensors; the others have ``/_npu_`` in theirs. A pass may read the node, its
ancestors and its own settings, and remembers nothing. So a node's form never depends on who uses
it, on what is fetched, or on when it was added.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes import (
    collective_order,
    convolutions,
    float_status,
    kernels,
    layout,
    placement,
    positions,
    slices,
)
from npu_bridge.engine.passes.calls import Calls, Extender
from npu_bridge.engine.passes.collectives import Collectives
from npu_bridge.engine.passes.precision import Precision
from npu_bridge.engine.passes.scope import Pass, Scope
from npu_bridge.graph.inlined import is_collective


class Tapper(Protocol):
    """A pass of an observer's. It may look at what `precision` has done."""

    def __call__(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]: ...


class Pipeline:
    def __init__(
        self,
        define: Callable[[Any], None],
        *,
        is_local: bool,
        inlines_calls: bool,
        precision: Precision | None,
        hccl_timeout: int | None,
        own_matmul: bool,
        probes: Sequence[Tapper],
        taps: Sequence[Tapper],
    ) -> None:
        """`define` takes each function that a pass makes. `probes` may copy ops."""
        collectives = Collectives(hccl_timeout)
        extenders: list[Extender] = [positions.through_call] if taps else []
        extenders += [precision.through_call] if precision else []
        passes: list[Pass | None] = [
            placement.on_cpu if is_local else None,
            kernels.fused_update if is_local else None,
            precision.lower if precision else None,
            *(functools.partial(probe, precision=precision) for probe in probes),
            float_status.Connected(precision.rounder) if precision else None,
            slices.from_the_end if precision else None,
            collective_order.take_turn,
            collectives,
            kernels.row_exact_matmul if own_matmul else None,
            convolutions.in_parts,
            layout.channels_last,
            Calls(self.rewrite, extenders, define, inlines_calls, bool(extenders or probes)),
            *(functools.partial(tap, precision=precision) for tap in taps),
        ]
        self._passes = [each for each in passes if each is not None]
        #: What a function needs to run at all, whoever calls it: an input pipeline too.
        self._essential: list[Pass] = [
            collective_order.take_turn,
            collectives,
            layout.channels_last,
        ]

    def rewrite(self, nodes: Iterable[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
        """The nodes to run in place of those of a graph, or of the body of one of its calls."""
        return _through(self._passes, nodes, scope)

    def make_runnable(self, nodes: Iterable[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
        return _through(self._essential, nodes, scope)

    @staticmethod
    def runs_as_it_is(nodes: Iterable[tf.NodeDef]) -> bool:
        return not any(layout.is_channels_first(node) or is_collective(node) for node in nodes)


def _through(passes: list[Pass], nodes: Iterable[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
    for rewrite in passes:
        # Helpers are named by their content, so two of one name are one.
        nodes = {new.name: new for node in nodes for new in rewrite(node, scope)}.values()
    return list(nodes)
