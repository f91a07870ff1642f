"""What an op's definition says of a node: its attributes' defaults, and its types."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf


class Schema:
    """The definitions of the ops and functions that `graph` can use."""

    def __init__(self, graph: tf.Graph) -> None:
        self.op_def = functools.cache(graph.op_def_for_type)

    def attr(self, node: tf.NodeDef, name: str) -> tf.AttrValue | None:
        """Exports leave out attributes that have their default value."""
        if name in node.attr:
            return node.attr[name]
        return next((a.default_value for a in self.op_def(node.op).attr if a.name == name), None)

    def input_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).input_arg)]

    def output_types(self, node: tf.NodeDef) -> list[int]:
        return [dtype for _, _, dtype in self._tensors(node, self.op_def(node.op).output_arg)]

    def output_names(self, node: tf.NodeDef) -> list[str]:
        """How the body of a function refers to each output."""
        outputs = self._tensors(node, self.op_def(node.op).output_arg)
        return [f"{node.name}:{argument}:{index}" for argument, index, _ in outputs]

    def _tensors(self, node: tf.NodeDef, arguments: Iterable[Any]) -> list[tuple[str, int, int]]:
        """Each tensor's argument, its index within that, and its type."""

        def attr(name: str) -> Any:
            return self.attr(node, name)

        tensors: list[tuple[str, int, int]] = []
        for argument in arguments:
            if argument.type_list_attr:
                types = list(attr(argument.type_list_attr).list.type)
            else:
                types = [attr(argument.type_attr).type if argument.type_attr else argument.type]
                types *= attr(argument.number_attr).i if argument.number_attr else 1
            tensors += [(argument.name, index, dtype) for index, dtype in enumerate(types)]
        return tensors
