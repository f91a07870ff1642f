"""The passes that rewrite a user's graph, in their order.

A pass takes one node and gives the nodes that replace it. One of them keeps the node's name, and
gives the same tensors; the others have ``/_npu_`` in theirs. A pass may read the node, its
ancestors and its own settings, and remembers nothing. So a node's form never depends on who uses
it, on what is fetched, or on when it was added. The tests check this contract after each pass.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes import (
    adam,
    collective_order,
    convolutions,
    declared_float16,
    float_status,
    iterators,
    kernels,
    layout,
    placement,
    positions,
    slices,
)
from npu_bridge.engine.passes.calls import Calls, Extender
from npu_bridge.engine.passes.collectives import Collectives
from npu_bridge.engine.passes.layout_neighbours import Neighbours
from npu_bridge.engine.passes.precision import Precision, PrecisionPolicy, Rounder
from npu_bridge.engine.passes.scope import Pass, Scope
from npu_bridge.graph.inlined import Call, is_collective

#: A pass of an observer's, which may also look at what the precision pass has done.
ObserverPass = Callable[[tf.NodeDef, Scope, Precision | None], list[tf.NodeDef]]
#: What a function needs to run at all, whoever calls it: an input pipeline too.
_ESSENTIAL = ("collective order", "collectives", "layout")


class PassSettings(NamedTuple):
    policy: PrecisionPolicy | None = None
    rounder: Rounder | None = None
    #: Whether the graph runs in this process, and not on a server.
    is_local: bool = True
    #: Whether the script lets TensorFlow inline functions.
    inlines_calls: bool = True
    #: Whether it lets TensorFlow remove a transpose that undoes another.
    cancels_transposes: bool = True
    #: Whether the backend has the user's functions already, and cannot replace them by name.
    keeps_functions: bool = False
    hccl_timeout: int | None = None
    #: By name. Probes run right after the precision pass, and may copy ops. Taps run last.
    probes: Mapping[str, ObserverPass] = {}
    taps: Mapping[str, ObserverPass] = {}


class Pipeline:
    def __init__(
        self, settings: PassSettings, precision: Precision | None, define: Callable[[Any], None]
    ) -> None:
        """Choose the passes. `define` takes each function that one of them makes."""
        extenders: list[Extender] = [positions.through_call] if settings.taps else []
        passes: dict[str, Pass] = {"gradient tags": placement.without_gradient_tag}
        if settings.is_local:
            passes |= {"placement": placement.on_cpu, "fused updates": kernels.fused_update}
            if not settings.keeps_functions:
                passes |= {"adam": adam.in_fewer_passes, "iterators": iterators.read_by_caller}
        if precision:
            extenders.append(precision.through_call)
            passes["precision"] = precision.lower
        passes |= _observing(settings.probes, precision)
        passes["declared float16"] = declared_float16.widened
        if precision:
            passes["float status"] = float_status.FloatStatus(precision.rounder)
            passes["slices"] = slices.from_the_end
        opens_all = bool(extenders or settings.probes)

        def must_open(call: Call, scope: Scope) -> bool:
            if settings.is_local and kernels.holds_update(call, scope):
                return True
            if opens_all or declared_float16.holds_product(call, scope):
                return True
            if not settings.keeps_functions:
                return False
            library = scope.inlined.library
            bodies = map(library.body, library.behind([call.node]))
            return not all(self.runs_as_it_is(body.nodes) for body in bodies)

        self._passes: dict[str, Pass] = passes | {
            "collective order": collective_order.wait_for_predecessor,
            "collectives": Collectives(settings.hccl_timeout),
            "convolutions": convolutions.in_parts,
            "layout": layout.channels_last,
            **({"layout's neighbours": Neighbours()} if settings.cancels_transposes else {}),
            "pointwise": convolutions.pointwise_as_product,
            "padded depthwise": convolutions.unfused,
            "calls": Calls(self.rewrite, extenders, define, settings.inlines_calls, must_open),
            **_observing(settings.taps, precision),
        }

    def rewrite(self, nodes: Iterable[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
        """Give the nodes to run in place of those of a graph, or of the body of a call."""
        return self._through(self._passes, nodes, scope)

    def make_runnable(self, nodes: Iterable[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
        return self._through(_ESSENTIAL, nodes, scope)

    @staticmethod
    def runs_as_it_is(nodes: Iterable[tf.NodeDef]) -> bool:
        return not any(layout.is_channels_first(node) or is_collective(node) for node in nodes)

    def _through(
        self, names: Iterable[str], nodes: Iterable[tf.NodeDef], scope: Scope
    ) -> list[tf.NodeDef]:
        for name in names:
            nodes = run_pass(name, self._passes[name], list(nodes), scope)
        return list(nodes)


def _observing(passes: Mapping[str, ObserverPass], precision: Precision | None) -> dict[str, Pass]:
    def bound(run: ObserverPass) -> Pass:
        return lambda node, scope: run(node, scope, precision)

    return {name: bound(run) for name, run in passes.items()}


def run_pass(name: str, rewrite: Pass, nodes: list[tf.NodeDef], scope: Scope) -> list[tf.NodeDef]:
    """Rewrite each of `nodes`. A fault of the pass itself is reported with its name and node."""
    results: dict[str, tf.NodeDef] = {}
    for node in nodes:
        try:
            # Helpers are named by their content, so two of one name are one.
            results.update((new.name, new) for new in rewrite(node, scope))
        except (AssertionError, LookupError) as error:
            raise RuntimeError(f"The pass {name!r} has failed on {node.name}.") from error
    return list(results.values())
