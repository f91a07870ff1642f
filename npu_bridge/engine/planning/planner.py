"""Makes the step of a signature: the device graph's nodes, and those of that one kind of run.

The nodes that a run needs beyond the user's are an *overlay*. Nothing of the user's depends on
them, and their names say all that they do, so no plan can change another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from npu_bridge.engine.observers import Observer
from npu_bridge.engine.passes import adam, collective_order, collectives, kernels
from npu_bridge.engine.planning import scheduling
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import PLAIN, Backend, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph


class Planner:
    def __init__(
        self,
        device_graph: DeviceGraph,
        backend: Backend,
        observers: Sequence[Observer],
        *,
        allows_order: bool,
        is_deterministic: bool,
    ) -> None:
        self._device_graph, self._backend = device_graph, backend
        self._observers = observers
        self._allows_order = allows_order
        self._is_deterministic = is_deterministic

    def step(self, subgraph: RunSubgraph) -> Step:
        return self._observed(self._observers, subgraph, subgraph.signature)

    def partial_run_signature(self, subgraph: RunSubgraph) -> Signature:
        """Give what the backend must set up for a partial run."""
        inlined = self._device_graph.inlined
        early = adam.read_before_decay(subgraph.nodes, inlined.nodes)
        kernels.check_whole(subgraph.nodes, {*subgraph.signature.supplied, *early}, inlined.nodes)
        # The caller's feeds decide the order of its collectives.
        overlay = collective_order.tokens_at_once(subgraph.nodes, inlined)
        self._device_graph.add(overlay)
        return self._feeding(subgraph.signature.plus(targets=collective_order.senders(overlay)))[0]

    def partial_run_feeds(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Give what the backend must be fed for these feeds of the user's."""
        with self._device_graph.lock:
            signature, convert = self._feeding(Signature(tuple(feeds)))
        values = convert(list(feeds.values())) if convert else feeds.values()
        return dict(zip(signature.feeds, values, strict=True))

    def _observed(
        self, observers: Sequence[Observer], subgraph: RunSubgraph, signature: Signature
    ) -> Step:
        with self._device_graph.lock:
            subgraph = (
                subgraph
                if signature == subgraph.signature
                else RunSubgraph(self._device_graph, signature)
            )
            if not observers:
                return self._unobserved(subgraph)
            return observers[0].watch(
                subgraph, functools.partial(self._observed, observers[1:], subgraph)
            )

    def _unobserved(self, subgraph: RunSubgraph) -> Step:
        device_graph = self._device_graph
        kernels.check_whole(subgraph.nodes, subgraph.signature.supplied, device_graph.inlined.nodes)
        overlay = collective_order.tokens_in_order(subgraph.nodes, device_graph.inlined)
        device_graph.add(overlay)
        signature, convert = self._feeding(
            subgraph.signature.plus(targets=collective_order.senders(overlay))
        )
        step = self._compile(signature, subgraph)
        if self._allows_order and scheduling.can_run_in_order(subgraph, self._is_deterministic):
            step = scheduling.in_order(step)
        if any(name in subgraph.ops for name in device_graph.inlined.collectives):
            step = collectives.interruptible(step)
        if convert is None:
            return step

        def converting_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            return step(convert(feeds), request)

        return converting_step

    def _compile(self, signature: Signature, subgraph: RunSubgraph) -> Step:
        """Make the step. What would race with an update in place is computed first, and fed."""
        early = adam.read_before_decay(subgraph.nodes, self._device_graph.inlined.nodes)
        if not early:
            return self._backend.compile(signature)
        read = self._backend.compile(Signature(signature.feeds, tuple(early)))
        rest = tuple(name for name in signature.fetches if name not in early)
        step = self._backend.compile(
            signature.plus(feeds=early)._replace(fetches=rest, is_repeated=False)
        )

        def step_in_two(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            first = read(feeds, PLAIN)
            later = step([*feeds, *first], request)
            values = dict(zip((*early, *rest), (*first, *later), strict=True))
            return [values[name] for name in signature.fetches]

        return step_in_two

    def _feeding(
        self, signature: Signature
    ) -> tuple[Signature, Callable[[Sequence[Any]], list[Any]] | None]:
        """Extend the feeds to their float32 copies, and round those that are lowered."""
        precision = self._device_graph.precision
        if precision is None:
            return signature, None
        copies = precision.float32_copies_of(signature.supplied)
        roundings: dict[int, Step] = {}
        for position, tensor in enumerate(signature.feeds):
            if nodes := precision.rounding_of_feed(tensor):
                self._device_graph.add(nodes)
                fed, rounded = ((f"{node.name}:0",) for node in nodes)
                roundings[position] = self._backend.compile(Signature(fed, rounded))
        copied = [position for position, name in enumerate(signature.feeds) if name in copies]
        links = [(source, copies[sink]) for source, sink in signature.connections if sink in copies]
        signature = signature._replace(connections=(*signature.connections, *links))
        signature = signature.plus(feeds=[copies[signature.feeds[i]] for i in copied])

        def convert(values: Sequence[Any]) -> list[Any]:
            converted = [*values, *(values[position] for position in copied)]
            for position, rounding in roundings.items():
                converted[position] = np.asarray(rounding([values[position]], PLAIN)[0])
            return converted

        return signature, convert if copied or roundings else None
