"""Which ops a precision policy lowers, and what that makes of each tensor."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision.policy import PrecisionPolicy
from npu_bridge.graph import facts, tags
from npu_bridge.graph.card_ops import BLACK, GREY
from npu_bridge.graph.flow import Flow
from npu_bridge.graph.inlined import caller_of, shown
from npu_bridge.graph.nodes import largest_finite
from npu_bridge.graph.roles import Role, Roles
from npu_bridge.ops import rounding

_FLOAT = tf.float32.as_datatype_enum
_CARRY_FLOATS = {dtype.as_datatype_enum for dtype in (tf.float32, tf.variant, tf.resource)}
_NEVER_LOWERED = facts.MOVES | facts.Ops("Cast")
_STARTS_ACTIVATIONS = facts.CUBE | facts.GIVES_DATA
_CARRIES_MASK = facts.ADDS | facts.MOVES | facts.Ops("Cast Mul Neg Select")
_NEVER_TWINNED = (facts.STATEFUL | facts.CUBE | facts.CONTAINERS | facts.PLACEHOLDERS) | (
    facts.STORES | facts.REPORTS | facts.Ops("LoopCond")
)


class Width(enum.IntEnum):
    """What a tensor asks of a grey op that takes it. The widest input decides."""

    #: A weight or a constant.
    FOLLOWS = enum.auto()
    NARROW = enum.auto()
    #: A float32 activation.
    WIDE = enum.auto()


class Trait(NamedTuple):
    width: Width
    #: The type to which its values are already rounded.
    rounded_to: tf.DType | None = None
    #: The size of a constant too large for the type that it may hold, such as a mask's -1e9.
    mask: float = 0.0
    #: Whether it also exists unrounded: see `twins.py`.
    has_twin: bool = False


class Lowering(NamedTuple):
    """The types that an op's inputs and outputs are rounded to, by position."""

    inputs: dict[int, tf.DType]
    outputs: dict[int, tf.DType]


class Traits(Flow[Trait]):
    def __init__(self, policy: PrecisionPolicy, roles: Roles) -> None:
        super().__init__(roles.inlined)
        self._policy = policy
        self._roles = roles
        self._schema = roles.inlined.schema

    def plan(self, name: str) -> Lowering | None:
        """None if the outline's node `name` is not lowered."""
        node, role = self.inlined.nodes[name], self._roles[name]
        if Role.LIVE not in role or Role.AFTER_GRADIENT in role or node.op in _NEVER_LOWERED:
            return None
        inputs, outputs = self._schema.data_positions(node, tf.float32)
        if not inputs or self.is_tagged(name, tags.HOST_TAG) or self._is_inside_card_op(name):
            return None
        policy, family = self._policy, tags.card_family(node)
        is_kept = self.is_tagged(name, tags.KEEP_DTYPE_TAG)
        colour = policy.colour(family, is_kept=is_kept)
        pin = None if is_kept else policy.pin(shown(name), family)
        if pin:
            return Lowering(_pinned(inputs, pin.inputs), _pinned(outputs, pin.outputs))
        widest = max(self[node.input[position]].width for position in inputs)
        if colour == BLACK or (colour == GREY and widest is not Width.NARROW):
            return None
        rounded = outputs if policy.rounds_result(family) else []
        return Lowering(dict.fromkeys(inputs, policy.dtype), dict.fromkeys(rounded, policy.dtype))

    def is_tagged(self, name: str | None, tag: str) -> bool:
        """A tag extends to an op's gradient, and to the body of a call."""
        if not name:
            return False
        return (
            tag in self.inlined.original(name).attr
            or self.is_tagged(self._roles.gradients.forward_of(name), tag)
            or self.is_tagged(caller_of(name), tag)
        )

    def _is_inside_card_op(self, name: str) -> bool:
        return tags.is_inside_card_op(
            self.inlined.nodes[self._roles.gradients.forward_of(name) or name]
        )

    def _transfer(self, node: tf.NodeDef, inputs: list[Trait]) -> tuple[Trait, ...]:
        is_plain = not tags.stands_for_device_op(node)
        if node.op == "IdentityN" and is_plain:
            return tuple(inputs)
        plan = self.plan(node.name)
        has_twin = (plan is not None or any(trait.has_twin for trait in inputs)) and (
            is_plain and self._may_have_twin(node)
        )
        plain = self._unlowered(node, inputs) if is_plain else Trait(self._by_role(node, []))
        plain = plain._replace(mask=self._mask(node, inputs), has_twin=has_twin)
        if plan is None or not plan.outputs:
            return (plain,)
        return tuple(
            plain._replace(width=Width.NARROW, rounded_to=plan.outputs[index])
            if index in plan.outputs
            else plain
            for index in range(len(self._schema.output_types(node)))
        )

    def _join(self, first: Trait, second: Trait) -> Trait:
        return Trait(
            max(first.width, second.width),
            first.rounded_to if first.rounded_to is second.rounded_to else None,
            max(first.mask, second.mask),
            first.has_twin or second.has_twin,
        )

    def _unlowered(self, node: tf.NodeDef, inputs: list[Trait]) -> Trait:
        if node.op == "Cast":
            source = tf.as_dtype(node.attr["SrcT"].type)
            if source in (tf.float16, tf.bfloat16) and node.attr["DstT"].type == _FLOAT:
                return Trait(Width.NARROW, source)
        if node.op not in facts.MOVES:
            passes_width = inputs and self._is_inside_card_op(node.name)
            return Trait(
                max(t.width for t in inputs) if passes_width else self._by_role(node, inputs)
            )
        types = self._schema.input_types(node)
        carried = [t for t, dtype in zip(inputs, types, strict=False) if dtype in _CARRY_FLOATS]
        if not carried:
            return Trait(self._by_role(node, inputs))
        moved = self._joined(carried)
        if node.op in facts.PLACEHOLDERS:
            return Trait(Width.NARROW if moved.width is Width.NARROW else Width.WIDE)
        # A tensor array adds up the gradients that are written to it.
        is_rounded = node.op not in facts.CONTAINERS and _FLOAT in types
        return moved if is_rounded else Trait(moved.width)

    def _by_role(self, node: tf.NodeDef, inputs: list[Trait]) -> Width:
        role = self._roles[node.name]
        if Role.VARIABLE in role or Role.LIVE not in role:
            return Width.FOLLOWS
        # A loop's first iteration may work on constants where the later ones have activations.
        is_constant_yet = (
            inputs
            and all(trait.width is Width.FOLLOWS for trait in inputs)
            and node.op not in _STARTS_ACTIVATIONS
            and not any(Role.VARIABLE in self._roles[s] for s in self.inlined.values_taken(node))
        )
        return Width.FOLLOWS if is_constant_yet else Width.WIDE

    def _mask(self, node: tf.NodeDef, inputs: list[Trait]) -> float:
        if node.op == "Const" and node.attr["dtype"].type == _FLOAT:
            largest = largest_finite(node)
            return largest if largest >= rounding.largest(self._policy.dtype) else 0.0
        if node.op not in _CARRIES_MASK or Role.GRADIENT in self._roles[node.name]:
            return 0.0
        return max((trait.mask for trait in inputs), default=0.0)

    def _may_have_twin(self, node: tf.NodeDef) -> bool:
        role = self._roles[node.name]
        if role & (Role.GRADIENT | Role.AFTER_GRADIENT) or node.op in _NEVER_TWINNED:
            return False
        if Role.AFTER_CUBE not in role:
            return True
        # What a model's layers give is stored as they give it. A moving average differs from them
        # in that it starts from state that is not trained.
        computed, _ = self._schema.data_positions(node, tf.float32)
        states = (self._roles[node.input[position]] for position in computed)
        return any(role & (Role.STATE | Role.LIVE) == Role.STATE for role in states) or any(
            source in self and self[source].has_twin and Role.AFTER_CUBE in self._roles[source]
            for source in self.inlined.values_taken(node)
        )


def _pinned(positions: list[int], types: Iterable[tf.DType | None]) -> dict[int, tf.DType]:
    return {i: dtype for i, dtype in zip(positions, types, strict=False) if dtype is not None}
