"""The engine's own copy of a user's graph, kept up to date as that graph grows.

Every node keeps its name, and exists once. TensorFlow holds one kernel per stateful name, so all
plans of a session share each variable, iterator and random stream.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine import adapter, layout
from npu_bridge.engine.functions import rewrite_body
from npu_bridge.engine.nodes import needed_by, record_loop_depths
from npu_bridge.engine.schema import Schema
from npu_bridge.engine.signature import Signature
from npu_bridge.ops.fusion import fuse


class Mirror:
    def __init__(self, graph: tf.Graph, backend: adapter.Backend) -> None:
        self.graph = graph
        self.backend = backend
        self.schema = Schema(graph)
        #: The nodes as they run, by name.
        self.nodes: dict[str, tf.NodeDef] = {}
        #: In how many v1 loops each of the user's nodes is.
        self.loop_depths: dict[str, int] = {}
        self._originals: dict[str, tf.NodeDef] = {}
        self._functions: set[str] = set()

    def catch_up(self) -> None:
        """Copy and rewrite whatever the user has added since the last call."""
        with adapter.unchanging(self.graph):
            new_ops = self.graph.get_operations()[len(self._originals) :]
            new_nodes = {op.name: op.node_def for op in new_ops}
        if new_nodes:
            if self.backend.is_local:
                # Soft placement would cope, after a page of warnings for each "/gpu:0".
                for node in new_nodes.values():
                    node.device = ""
            nodes = fuse(list(new_nodes.values()), self._originals | new_nodes)
            record_loop_depths(nodes, self.loop_depths)
            self.add(layout.to_channels_last(nodes, self.schema, self.loop_depths))
            self._originals.update(new_nodes)

    def add(self, nodes: Iterable[tf.NodeDef]) -> None:
        """Add those of `nodes` that are not there yet."""
        fresh = [node for node in nodes if node.name not in self.nodes]
        if not fresh:
            return
        graph_def = tf.GraphDef(node=fresh, versions=self.graph.graph_def_versions)
        functions = adapter.function_defs(self.graph)
        graph_def.library.function.extend(
            self._runnable(definition())
            for name, definition in functions.items()
            if name not in self._functions
        )
        self.backend.extend(graph_def)
        self._functions.update(functions)
        self.nodes.update((node.name, node) for node in fresh)

    def _runnable(self, function: Any) -> Any:
        if not any(map(layout.is_channels_first, function.node_def)):
            return function

        def rewrite(body: list[tf.NodeDef]) -> list[tf.NodeDef]:
            depths: dict[str, int] = {}
            record_loop_depths(body, depths)
            return layout.to_channels_last(body, self.schema, depths)

        return rewrite_body(function, self.schema, rewrite)

    def needed_by(self, signature: Signature) -> set[str]:
        roots = [*signature.fetches, *(f"^{target}" for target in signature.targets)]
        return needed_by(self.nodes, roots, frozenset(signature.feeds))

    def compile(self, signature: Signature) -> adapter.Executable:
        return self.backend.compile(signature)
