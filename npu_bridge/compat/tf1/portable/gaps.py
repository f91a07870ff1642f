"""Finds what keeps a written graph from loading on TensorFlow 1.15."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.portable import registry


def gaps_in(graph_def: tf.GraphDef) -> dict[str, list[str]]:
    """Map each thing that 1.15 lacks to the nodes that have it, or that call a function with it."""
    functions = {function.signature.name: function for function in graph_def.library.function}

    def of_nodes(nodes: Iterable[tf.NodeDef]) -> Iterator[str]:
        for node in nodes:
            if node.op in functions:
                yield from of_function(node.op)
            elif gap := registry.gap(node):
                yield gap
            for value in node.attr.values():
                for called in (value.func, *value.list.func):
                    if called.name in functions:
                        yield from of_function(called.name)

    @functools.cache
    def of_function(name: str) -> set[str]:
        return set(of_nodes(functions[name].node_def))

    found: dict[str, list[str]] = {}
    for node in graph_def.node:
        for gap in sorted(set(of_nodes([node]))):
            found.setdefault(gap, []).append(node.name)
    return found
