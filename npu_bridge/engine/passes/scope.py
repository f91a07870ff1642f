"""The context in which a pass rewrites a node."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import (
    control_inputs,
    data_inputs,
    make_node,
    node_name,
    type_list,
    user_name,
)
from npu_bridge.graph.roles import Role, Roles


class Scope(NamedTuple):
    """A graph, or the body of one call. Nodes come to a pass under their names in there."""

    roles: Roles
    #: What the inlined graph puts before those names.
    prefix: str = ""
    is_function: bool = False

    @property
    def inlined(self) -> InlinedGraph:
        return self.roles.inlined

    def role(self, source: str) -> Role:
        """Give the role of a tensor of this scope. One that a pass has made counts as constant."""
        return self.roles.get(self.prefix + source, Role.CONSTANT)

    def is_in_loop(self, name: str) -> bool:
        """Whether the node, or the one that it works for, is in a v1 loop of this scope."""
        return self.prefix + user_name(name) in self.inlined.frames

    def depends_on_timing(self, source: str) -> bool:
        """Whether it matters when the tensor is read.

        A reference variable's value changes in place, and a loop's constant is there even when the
        body does not run.
        """
        producer = self.inlined.nodes.get(self.prefix + node_name(source))
        is_invariant = producer is not None and producer.op == "Enter"
        return is_invariant or Role.REFERENCE in self.role(source)

    def as_read_by(self, node: tf.NodeDef, position: int, added: list[tf.NodeDef]) -> str:
        """Give an input of `node` for a helper that must read it no earlier than `node` would."""
        sources = data_inputs(node)
        if not self.depends_on_timing(sources[position]) or len(node.input) == 1:
            return sources[position]
        types = self.inlined.schema.input_types(node)
        source, dtype = sources.pop(position), tf.as_dtype(types.pop(position))
        # A Print that prints nothing waits for tensors. A control input would wait for their nodes,
        # and make those run even when the tensors are fed.
        name, inputs = (
            f"{node.name}/_npu_wait_{position}",
            [source, *sources, *control_inputs(node)],
        )
        added.append(make_node(name, "Print", inputs, T=dtype, U=type_list(types), first_n=0))
        return name


#: Gives the nodes that replace a node.
Pass = Callable[[tf.NodeDef, Scope], list[tf.NodeDef]]
