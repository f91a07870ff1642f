"""What an op's definition says of a node: its attributes' defaults, and its types."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf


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
        """Exports leave out attributes that have their default value."""
        if name in node.attr:
            return node.attr[name]
        return next((a.default_value for a in self.op_def(node.op).attr if a.name == name), None)

    def input_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).input_arg)]

    def output_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).output_arg)]

    def input_lists(self, node: tf.NodeDef) -> list[int | None]:
        """For each argument, how many inputs it takes, or None if it is not a list."""
        return [
            len(self._tensors(node, [argument]))
            if argument.type_list_attr or argument.number_attr
            else None
            for argument in self.op_def(node.op).input_arg
        ]

    def output_names(self, node: tf.NodeDef) -> list[str]:
        """How the body of a function refers to each output."""
        outputs = self._tensors(node, self.op_def(node.op).output_arg)
        return [f"{node.name}:{argument}:{index}" for argument, index, _ in outputs]

    def retypable_positions(
        self, node: tf.NodeDef, old: tf.DType, new: tf.DType
    ) -> tuple[list[int], list[int]]:
        """The inputs and outputs of type `old` that would change if `node` computed in `new`."""
        definition = self.op_def(node.op)
        main_type = next((attr for attr in definition.attr if attr.name == "T"), None)
        if (
            main_type is None
            or definition.is_stateful
            or self.attr(node, "T").type != old.as_datatype_enum
        ):
            return [], []
        allowed = main_type.allowed_values.list.type
        if allowed and new.as_datatype_enum not in allowed:
            return [], []

        def positions(arguments: Any) -> list[int]:
            typed = {a.name for a in arguments if a.type_attr == "T" and not a.is_ref}
            return [
                i for i, (name, _, _) in enumerate(self._tensors(node, arguments)) if name in typed
            ]

        return positions(definition.input_arg), positions(definition.output_arg)

    def _tensors(self, node: tf.NodeDef, arguments: Iterable[Any]) -> list[tuple[str, int, int]]:
        """Each tensor's argument, its index within that, and its type."""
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
