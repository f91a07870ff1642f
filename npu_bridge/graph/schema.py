"""What an op's definition says of a node: its attributes' defaults, and its types."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.graph import imported

#: They give their statistics the type of their data. Later versions keep those in float32.
_OLD_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormGrad")


class Schema:
    """The definitions of the ops and functions that `graph` can use."""

    def __init__(self, graph: tf.Graph) -> None:
        self.graph = graph
        self._op_defs: dict[str, Any] = {}

    def op_def(self, op_type: str) -> Any:
        if op_type not in self._op_defs:
            self._op_defs[op_type] = self.graph.op_def_for_type(op_type)
        return self._op_defs[op_type]

    def declare(self, signature: Any) -> None:
        """Add a function that only the engine's copy of the graph has."""
        self._op_defs[signature.name] = signature

    def attr(self, node: tf.NodeDef, name: str) -> Any:
        """Give an attribute or its default, which exports leave out."""
        if name in node.attr:
            return node.attr[name]
        return next((a.default_value for a in self.op_def(node.op).attr if a.name == name), None)

    def input_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).input_arg)]

    def output_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).output_arg)]

    def input_lists(self, node: tf.NodeDef) -> list[int | None]:
        """Give the length of each argument that is a list of tensors, and None for the others."""
        return [
            len(self._tensors(node, [argument]))
            if argument.type_list_attr or argument.number_attr
            else None
            for argument in self.op_def(node.op).input_arg
        ]

    def output_names(self, node: tf.NodeDef) -> list[str]:
        """Give the names by which a function's body refers to the node's outputs."""
        outputs = self._tensors(node, self.op_def(node.op).output_arg)
        return [f"{node.name}:{argument}:{index}" for argument, index, _ in outputs]

    def data_positions(self, node: tf.NodeDef, dtype: tf.DType) -> tuple[list[int], list[int]]:
        """The inputs and outputs of type `dtype` that would change if `node` took another type."""
        definition = self.op_def(node.op)
        if definition.is_stateful:
            return [], []
        type_attr = "T" if any(a.type_attr == "T" for a in definition.input_arg) else ""

        def positions(arguments: Any) -> list[int]:
            typed = {a.name for a in arguments if a.type_attr == type_attr and not a.is_ref}
            if node.op == "IdentityN" and imported.entry_of(node):
                typed = {a.name for a in arguments}
            if node.op in _OLD_BATCH_NORMS:
                typed &= {"x", "y", "x_backprop", "y_backprop"}
            return [
                position
                for position, (name, _, found) in enumerate(self._tensors(node, arguments))
                if name in typed and found == dtype.as_datatype_enum
            ]

        return positions(definition.input_arg), positions(definition.output_arg)

    def _tensors(self, node: tf.NodeDef, arguments: Iterable[Any]) -> list[tuple[str, int, int]]:
        """List each tensor's argument, its index within that, and its type."""
        attr = functools.partial(self.attr, node)
        tensors: list[tuple[str, int, int]] = []
        for argument in arguments:
            if argument.type_list_attr:
                types = list(attr(argument.type_list_attr).list.type)
            else:
                types = [attr(argument.type_attr).type if argument.type_attr else argument.type]
                types *= attr(argument.number_attr).i if argument.number_attr else 1
            tensors += [(argument.name, index, dtype) for index, dtype in enumerate(types)]
        return tensors
