"""The engine's own copy of a user's graph, kept up to date as that graph grows.

Every name gives the tensor that it gives in the user's graph, and exists once. TensorFlow holds one
kernel per stateful name, so all plans of a session share each variable, iterator and random stream.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine import adapter, collectives, layout, op_lists, widening
from npu_bridge.engine.functions import rewrite_body
from npu_bridge.engine.nodes import make_const, needed_by, record_loop_depths
from npu_bridge.engine.own_kernels import kernel_for
from npu_bridge.engine.precision import Lowering, Policy, Rounder, default_rounder
from npu_bridge.engine.roles import Roles
from npu_bridge.engine.schema import Schema
from npu_bridge.engine.signature import Signature
from npu_bridge.ops import native
from npu_bridge.ops.fusion import fuse


class Mirror:
    def __init__(
        self,
        graph: tf.Graph,
        backend: adapter.Backend,
        policy: Policy | None = None,
        rounder: Rounder | None = None,
        hccl_timeout: int | None = None,
        own_kernels: bool = False,
    ) -> None:
        self.graph = graph
        self.backend = backend
        self.schema = Schema(graph)
        #: The user's nodes, by name, with inputs before their users.
        self.originals: dict[str, tf.NodeDef] = {}
        #: The nodes as they run. Those that the engine adds have ``/_npu_`` in their names.
        self.nodes: dict[str, tf.NodeDef] = {}
        #: The functions as they run.
        self.functions: dict[str, Any] = {}
        #: The part that each of the user's nodes plays.
        self.roles = Roles(self.schema, self._is_weight)
        #: In how many v1 loops each of the user's nodes is.
        self.loop_depths: dict[str, int] = {}
        self.lowering: Lowering | None = None
        if policy is not None:
            rounder = rounder or default_rounder()
            find_function = self.functions.__getitem__
            self.lowering = Lowering(policy, rounder, self.schema, self.roles, find_function)
        self._unsent_functions: list[Any] = []
        self._widening = widening.Widening(self.schema)
        self.collectives = collectives.Collectives(hccl_timeout)
        self._weights: set[str] = set()
        self._own_kernels = own_kernels and native.available()

    def catch_up(self) -> None:
        """Copy and rewrite whatever the user has added since the last call."""
        with adapter.unchanging(self.graph):
            new_ops = self.graph.get_operations()[len(self.originals) :]
            new_nodes = {op.name: op.node_def for op in new_ops}
        if not new_nodes:
            return
        self._copy_functions()
        self.add(self._rewritten(new_nodes))
        self.originals.update(new_nodes)

    def add(self, nodes: Iterable[tf.NodeDef]) -> None:
        """Add those of `nodes` that are not there yet."""
        fresh = [node for node in nodes if node.name not in self.nodes]
        if not fresh:
            return
        graph_def = tf.GraphDef(node=fresh, versions=self.graph.graph_def_versions)
        graph_def.library.function.extend(self._unsent_functions)
        self.backend.extend(graph_def)
        self._unsent_functions = []
        self.nodes.update((node.name, node) for node in fresh)

    def needed_by(self, signature: Signature) -> set[str]:
        roots = [*signature.fetches, *(f"^{target}" for target in signature.targets)]
        replaced = [sink for _, sink in self.connected(signature).connections]
        return needed_by(self.nodes, roots, frozenset([*signature.feeds, *replaced]))

    def compile(self, signature: Signature) -> adapter.Executable:
        order = self._collective_order(signature) if self.collectives.count else []
        signature = self.connected(signature)
        return self.backend.compile(
            signature._replace(connections=(*signature.connections, *order))
        )

    def connected(self, signature: Signature) -> Signature:
        """A float16 tensor that is fed must reach the ops that read its wide twin."""
        twins, links = self._widening.twins, []
        for fed in filter(twins.__contains__, signature.feeds):
            cast = widening.widen(f"{fed.replace(':', '/_npu_fed_')}", [fed])
            self.add([cast])
            links.append((f"{cast.name}:0", twins[fed]))
        return signature._replace(connections=(*signature.connections, *links))

    def _collective_order(self, signature: Signature) -> list[tuple[str, str]]:
        needed = self.needed_by(signature)
        ordered = collectives.in_order(self.nodes, needed)
        if not ordered:
            return []
        # None starts before the batch is there, or the end of the input would cut a step in two.
        inputs = sorted(
            name
            for name in needed
            if op_lists.reads_input(self.nodes[name].op)
            and self._is_top_level(name)
            and not collectives.in_order(self.nodes, needed_by(self.nodes, [name]))
        )
        start = make_const(f"{ordered[0].name}/_npu_start_{len(self.nodes)}", False, tf.bool)
        start.input.extend(f"^{name}" for name in inputs)
        self.add([start])
        return collectives.chain(f"{start.name}:0", ordered)

    def _is_top_level(self, name: str) -> bool:
        try:
            return bool(self.graph.is_fetchable(self.graph.get_operation_by_name(name)))
        except KeyError:  # The engine's own.
            return False

    def _rewritten(self, new_nodes: dict[str, tf.NodeDef]) -> list[tf.NodeDef]:
        nodes = list(new_nodes.values())
        if self.backend.is_local:
            # Soft placement would cope, after a page of warnings for each "/gpu:0".
            for node in nodes:
                node.device = ""
        trainable = self.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
        self._weights = {variable.name.partition(":")[0] for variable in trainable}
        self.roles.add(nodes)
        record_loop_depths(nodes, self.loop_depths)

        nodes = fuse(nodes, self.originals | new_nodes)
        tagged = (node.name for node in nodes if collectives.is_collective(node))
        nodes = self.collectives.rewrite(nodes, set(filter(self._is_top_level, tagged)))
        if self.lowering is not None:
            nodes = self.lowering.rewrite(nodes)
            self.add_functions(self.lowering.new_functions)
            self.lowering.new_functions = []
        nodes = self._widening.rewrite(nodes)
        if self._own_kernels:
            nodes = [kernel_for(node) or node for node in nodes]
        return layout.to_channels_last(nodes, self.schema, self.loop_depths)

    def _is_weight(self, variable: tf.NodeDef) -> bool:
        if self._weights:
            return variable.name in self._weights
        return tf.as_dtype(variable.attr["dtype"].type).is_floating  # As in an imported graph.

    def _copy_functions(self) -> None:
        definitions = adapter.function_defs(self.graph)
        self.schema.functions.update(definitions)
        new = [define() for name, define in definitions.items() if name not in self.functions]
        self.add_functions(map(self._runnable, new))

    def add_functions(self, functions: Iterable[Any]) -> None:
        for function in functions:
            self.functions[function.signature.name] = function
            self._unsent_functions.append(function)

    def _runnable(self, function: Any) -> Any:
        nodes = function.node_def
        if not any(layout.is_channels_first(n) or collectives.is_collective(n) for n in nodes):
            return function

        def rewrite(body: list[tf.NodeDef]) -> list[tf.NodeDef]:
            depths: dict[str, int] = {}
            record_loop_depths(body, depths)
            return layout.to_channels_last(self.collectives.rewrite(body), self.schema, depths)

        return rewrite_body(function, self.schema, rewrite)
