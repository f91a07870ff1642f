"""Works out a property of every tensor from its ancestors, and from nothing else.

So the answer for a tensor is the same whatever is added to the graph later, and whenever it is
asked for.
"""

from __future__ import annotations

import abc
import functools
from typing import Generic, TypeVar

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import node_name, split_input

T = TypeVar("T")


class Dataflow(abc.ABC, Generic[T]):
    def __init__(self, inlined: InlinedGraph) -> None:
        self.inlined = inlined
        #: The values of placeholders that are known from another graph.
        self.given: dict[str, T] = {}
        self._values: dict[str, tuple[T, ...]] = {}

    def __contains__(self, source: str) -> bool:
        return node_name(source) in self._values

    def __getitem__(self, source: str) -> T:
        """Give the value of a tensor, or of a node's first output."""
        name, index = split_input(source)
        values = self._values[name]
        return values[min(index or 0, len(values) - 1)]

    def get(self, source: str, default: T) -> T:
        return self[source] if node_name(source) in self._values else default

    def extend(self, nodes: list[tf.NodeDef]) -> None:
        """Analyse the nodes that the graph has gained. A loop is repeated until nothing changes."""
        for node in nodes:
            self._values[node.name] = self._of(node)
        back_edges = {node.name for node in nodes if node.op in facts.BACK_EDGES}
        stale = back_edges
        while stale:
            changed: set[str] = set()
            for node in nodes:
                sources = list(map(node_name, self.inlined.values_taken(node)))
                if stale.isdisjoint(sources) and changed.isdisjoint(sources):
                    continue
                before, values = self._values[node.name], self._of(node)
                if not back_edges.isdisjoint(sources):  # Joining with the past ensures an end.
                    values = tuple(map(self._join, before, values))
                if values != before:
                    self._values[node.name] = values
                    changed.add(node.name)
            stale = changed & back_edges

    def _of(self, node: tf.NodeDef) -> tuple[T, ...]:
        if node.name in self.given:
            return (self.given[node.name],)
        # The one input that can be unknown is a back edge, the first time round.
        inputs = [self[source] for source in self.inlined.values_taken(node) if source in self]
        return self._transfer(node, inputs)

    def _joined(self, values: list[T]) -> T:
        return functools.reduce(self._join, values)

    @abc.abstractmethod
    def _transfer(self, node: tf.NodeDef, inputs: list[T]) -> tuple[T, ...]:
        """Give the value of each output from those of its inputs. The last one repeats."""

    @abc.abstractmethod
    def _join(self, first: T, second: T) -> T:
        """Give the value of a tensor that is sometimes the one and sometimes the other."""
