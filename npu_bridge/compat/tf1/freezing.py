"""Lets ``convert_variables_to_constants`` freeze every graph that it froze in 1.15.

Today's converter gives a new type to whatever follows a variable. That is right only for the handle
of a resource variable, which it follows neither through a ``Merge`` nor into every branch and loop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import convert_to_constants as converter

from npu_bridge.compat.patches import When, patch, wrap


class _ReferenceVariable(converter._VarHandle):
    """A reference variable. Its consumers already take the constant's type, and stay as is."""

    def add_outgoing_edge(self, edge: Any) -> None:
        pass


class _Merge(converter._Intermediate):
    def convert_variable_to_constant(self, incoming_edge: Any, tensor_data: Any) -> None:
        # All inputs share one type, and in a loop the handle comes round again.
        if self.converted_self().node.attr["T"].type == tf.resource:
            edge = incoming_edge._replace(destination=incoming_edge.destination._replace(index=0))
            super().convert_variable_to_constant(edge, tensor_data)

    def add_outgoing_edge(self, edge: Any) -> None:
        if edge.source.index == 0:  # The other output says which input it took.
            super().add_outgoing_edge(edge)


class _Read(converter._ReadVariable):
    def convert_variable_to_constant(self, incoming_edge: Any, tensor_data: Any) -> None:
        super().convert_variable_to_constant(incoming_edge, tensor_data)
        if self._function is not None:
            results, name = self.converted_self().container.ret, self.node.name
            for key in [key for key in results if results[key] == f"{name}:value:0"]:
                results[key] = f"{name}:output:0"


class _Gather(converter._ResourceGather):
    def convert_variable_to_constant(self, incoming_edge: Any, tensor_data: Any) -> None:
        is_direct = isinstance(incoming_edge.source.convertible, converter._VarHandle)
        if is_direct or self.node.attr["batch_dims"].i:
            super().convert_variable_to_constant(incoming_edge, tensor_data)
            return
        # This older op needs no constant for its axis, which would lie outside the loop.
        node, given = self.converted_self().node, self.node.attr
        types = {"Tparams": given["dtype"], "Tindices": given["Tindices"]}
        node.CopyFrom(tf.NodeDef(name=node.name, op="Gather", input=node.input, attr=types))


_KINDS = {
    "Merge": _Merge,
    "ReadVariableOp": _Read,
    "ResourceGather": _Gather,
    "Variable": _ReferenceVariable,
    "VariableV2": _ReferenceVariable,
}


@patch(When.TENSORFLOW_1, "`convert_variables_to_constants`", "Freezes every graph that 1.15 did")
def install() -> None:
    def new(stock: Callable[..., Any], node: Any, *args: Any, **kwargs: Any) -> Any:
        return _KINDS.get(node.op, stock)(node, *args, **kwargs)

    wrap(converter._Node, "new", new)
