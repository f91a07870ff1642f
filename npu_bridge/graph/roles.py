"""Works out the role of each tensor in a model: data, weight, gradient and so on."""

from __future__ import annotations

import enum
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts, tags
from npu_bridge.graph.dataflow import Dataflow
from npu_bridge.graph.gradients import Gradients
from npu_bridge.graph.inlined import InlinedGraph, is_boundary


class Role(enum.Flag):
    """The roles of a tensor. One with none is a constant."""

    CONSTANT = 0
    #: Its value changes from run to run.
    VARIES = enum.auto()
    #: It depends on the model's input or weights. A learning rate or a random mask does not.
    LIVE = enum.auto()
    #: It depends on a matrix multiply or a convolution.
    AFTER_CUBE = enum.auto()
    #: It depends on a variable that is no weight, such as a counter or a moving average.
    STATE = enum.auto()
    #: It is a variable's value, moved at most.
    VARIABLE = enum.auto()
    #: It may be the memory of a reference variable, and so change after it has been computed.
    REFERENCE = enum.auto()
    #: It belongs to the backward pass.
    GRADIENT = enum.auto()
    #: It works on finished gradients, as clipping and optimizers do.
    AFTER_GRADIENT = enum.auto()


_INHERITED = Role.VARIES | Role.LIVE | Role.STATE | Role.AFTER_CUBE | Role.AFTER_GRADIENT
_KEPT_BY_MOVES = Role.VARIABLE | Role.REFERENCE
_KEEPS_VARIABLE = facts.MOVES | facts.READS_VARIABLE | facts.GIVES_REFERENCE
#: These only carry a tensor in or out of a branch or a loop, where it plays the same part.
_TRANSPORTS = (
    facts.CONTROL_FLOW | facts.STACK_POPS | facts.Ops("OptionalFromValue OptionalGetValue")
)


class Roles(Dataflow[Role]):
    def __init__(self, inlined: InlinedGraph, is_weight: Callable[[tf.NodeDef], bool]) -> None:
        super().__init__(inlined)
        self._is_weight = is_weight
        self.gradients = Gradients(inlined)

    def _transfer(self, node: tf.NodeDef, inputs: list[Role]) -> tuple[Role, ...]:
        if node.op in facts.VARIABLES:
            role = (
                Role.VARIES | Role.VARIABLE | (Role.LIVE if self._is_weight(node) else Role.STATE)
            )
            return (role | Role.REFERENCE if node.op in facts.REFERENCE_VARIABLES else role,)
        if node.op == "IdentityN":
            return tuple(self._from_inputs(node, [role]) for role in inputs)
        return (self._from_inputs(node, inputs),)

    def _join(self, first: Role, second: Role) -> Role:
        return ((first | second) & ~Role.VARIABLE) | (first & second)

    def _from_inputs(self, node: tf.NodeDef, inputs: list[Role]) -> Role:
        if inputs and (node.op in _TRANSPORTS or is_boundary(node)):
            return self._joined(inputs)
        role = Role.CONSTANT
        if node.op not in facts.READS_NO_VALUES:
            for source in inputs:
                role |= source & _INHERITED
                if Role.GRADIENT in source:
                    role |= Role.AFTER_GRADIENT
            if inputs and node.op in _KEEPS_VARIABLE:
                role |= inputs[0] & _KEPT_BY_MOVES
        if node.op in facts.RANDOM or tags.stands_for_device_op(node):
            role |= Role.VARIES
        elif node.op in facts.GIVES_DATA:
            role |= Role.VARIES | Role.LIVE
        if node.op in facts.CUBE:
            role = (role | Role.LIVE | Role.AFTER_CUBE) & ~Role.AFTER_GRADIENT
        if self.gradients.is_backward(node.name):
            # What is computed there VARIES: a fixed loss scale that overflows must be noticed.
            varies = Role.CONSTANT if node.op == "Const" else Role.VARIES
            return (role | Role.GRADIENT | varies) & ~Role.AFTER_GRADIENT
        return role
