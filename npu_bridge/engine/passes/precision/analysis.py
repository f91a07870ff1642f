"""Works out which ops a precision policy lowers, and how each tensor is then rounded."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision import loops
from npu_bridge.engine.passes.precision.policy import PrecisionPolicy
from npu_bridge.graph import facts, imported, tags
from npu_bridge.graph.card_ops import BLACK, GREY
from npu_bridge.graph.dataflow import Dataflow
from npu_bridge.graph.inlined import caller_of, shown
from npu_bridge.graph.nodes import largest_finite
from npu_bridge.graph.roles import Role, Roles
from npu_bridge.ops import rounding

_FLOAT = tf.float32.as_datatype_enum
_CARRY_FLOATS = {dtype.as_datatype_enum for dtype in (tf.float32, tf.variant, tf.resource)}
_NEVER_LOWERED = facts.MOVES | facts.Ops("Cast")
_STARTS_ACTIVATIONS = facts.CUBE | facts.GIVES_DATA
_CARRIES_MASK = facts.ADDS | facts.MOVES | facts.Ops("Cast Mul Neg Select")
_NEVER_COPIED = (facts.STATEFUL | facts.CUBE | facts.CONTAINERS | facts.PLACEHOLDERS) | (
    facts.STORES | facts.REPORTS | facts.Ops("LoopCond")
)


class Width(enum.IntEnum):
    """How a tensor bears on a grey-listed op that takes it. The widest input decides."""

    #: A weight or a constant.
    FOLLOWS = enum.auto()
    NARROW = enum.auto()
    #: A float32 activation.
    WIDE = enum.auto()


class TensorPrecision(NamedTuple):
    width: Width
    #: The type to which its values are already rounded.
    rounded_to: tf.DType | None = None
    #: The size of a constant too large for the type that it may hold, such as a mask's -1e9.
    mask: float = 0.0
    #: Whether it also exists unrounded: see `copies.py`.
    has_float32_copy: bool = False


class Lowering(NamedTuple):
    """The types that an op's inputs and outputs are rounded to, by position."""

    inputs: dict[int, tf.DType]
    outputs: dict[int, tf.DType]


class PrecisionAnalysis(Dataflow[TensorPrecision]):
    def __init__(self, policy: PrecisionPolicy, roles: Roles) -> None:
        super().__init__(roles.inlined)
        self._policy = policy
        self._roles = roles
        self._schema = roles.inlined.schema

    def is_rounded(self, source: str, dtype: tf.DType) -> bool:
        """Whether rounding the tensor to `dtype` would change nothing."""
        carried = [self[each] for each in loops.carried_by_gradient(self._roles, source)]
        return self[source].rounded_to is dtype or (
            bool(carried) and all(t.rounded_to is dtype and not t.has_float32_copy for t in carried)
        )

    def lowering(self, name: str) -> Lowering | None:
        """Give the types to which the inlined node `name` is rounded, or None if it is not."""
        node = self.inlined.nodes[name]
        if (entry := imported.entry_of(node)) is None:
            return self._lowering(node, node) if self._may_be_lowered(node) else None
        # An ONNX node of several parts has its inputs rounded at one end, its outputs at the other.
        first = self.inlined.nodes[entry]
        is_live = any(Role.LIVE in self._roles[source] for source in first.input)
        both = self._lowering(first, node) if is_live else None
        return both and (both._replace(outputs={}) if name == entry else both._replace(inputs={}))

    def _lowering(self, node: tf.NodeDef, last: tf.NodeDef) -> Lowering | None:
        """Decide for an op that takes its inputs at `node`, and gives its outputs at `last`."""
        name = node.name
        inputs, _ = self._schema.data_positions(node, tf.float32)
        _, outputs = self._schema.data_positions(last, tf.float32)
        if (
            not inputs
            or is_tagged(self._roles, name, tags.HOST_TAG)
            or self._is_inside_card_op(name)
        ):
            return None
        policy, family = self._policy, tags.card_family(node)
        is_kept = is_tagged(self._roles, name, tags.KEEP_DTYPE_TAG)
        colour = policy.colour(family, is_kept=is_kept)
        forced_types = None if is_kept else policy.forced_types(shown(name), family)
        if forced_types:
            return Lowering(
                _by_position(inputs, forced_types.inputs),
                _by_position(outputs, forced_types.outputs),
            )
        widest = max(self[node.input[position]].width for position in inputs)
        if colour == BLACK or (colour == GREY and widest is not Width.NARROW):
            return None
        rounded = outputs if policy.rounds_result(family) else []
        return Lowering(dict.fromkeys(inputs, policy.dtype), dict.fromkeys(rounded, policy.dtype))

    def hf32_inputs(self, name: str) -> list[int]:
        """Give the positions of the inputs that the node takes in HF32, if it is not lowered."""
        node = self.inlined.nodes[name]
        takes_it = node.op in self._policy.hf32_ops and Role.LIVE in self._roles[name]
        if not takes_it or is_tagged(self._roles, name, tags.HOST_TAG):
            return []
        positions, _ = self._schema.data_positions(node, tf.float32)
        return [position for position in positions if not self[node.input[position]].rounded_to]

    def _may_be_lowered(self, node: tf.NodeDef) -> bool:
        role, is_forced = self._roles[node.name], self._policy.forces_every_kernel
        is_random = role & (Role.VARIES | Role.STATE | Role.GRADIENT) == Role.VARIES
        if Role.AFTER_GRADIENT in role or not (Role.LIVE in role or (is_forced and is_random)):
            return False
        if is_forced and node.op in facts.REARRANGES and Role.VARIABLE not in role:
            # Rounded values need nothing, and a mask is clamped where it is added.
            positions, _ = self._schema.data_positions(node, tf.float32)
            moved = [self[node.input[position]] for position in positions]
            return not all(known.rounded_to or known.mask for known in moved)
        return node.op not in _NEVER_LOWERED

    def _is_inside_card_op(self, name: str) -> bool:
        return tags.is_inside_card_op(
            self.inlined.nodes[self._roles.gradients.forward_of(name) or name]
        )

    def _transfer(
        self, node: tf.NodeDef, inputs: list[TensorPrecision]
    ) -> tuple[TensorPrecision, ...]:
        is_plain = not (tags.stands_for_device_op(node) or imported.entry_of(node))
        if node.op == "IdentityN" and is_plain:
            return tuple(inputs)
        lowering = self.lowering(node.name)
        if imported.is_entry(node):
            taken = lowering.inputs if lowering else {}
            return tuple(
                TensorPrecision(known.width, taken.get(position, known.rounded_to))
                for position, known in enumerate(inputs)
            )
        has_float32_copy = (
            lowering is not None or any(known.has_float32_copy for known in inputs)
        ) and (is_plain and self._may_have_float32_copy(node))
        plain = (
            self._unlowered(node, inputs) if is_plain else TensorPrecision(self._by_role(node, []))
        )
        plain = plain._replace(mask=self._mask(node, inputs), has_float32_copy=has_float32_copy)
        if lowering is None or not lowering.outputs:
            return (plain,)
        return tuple(
            plain._replace(width=Width.NARROW, rounded_to=lowering.outputs[index])
            if index in lowering.outputs
            else plain
            for index in range(len(self._schema.output_types(node)))
        )

    def _join(self, first: TensorPrecision, second: TensorPrecision) -> TensorPrecision:
        return TensorPrecision(
            max(first.width, second.width),
            first.rounded_to if first.rounded_to is second.rounded_to else None,
            max(first.mask, second.mask),
            first.has_float32_copy or second.has_float32_copy,
        )

    def _unlowered(self, node: tf.NodeDef, inputs: list[TensorPrecision]) -> TensorPrecision:
        if node.op == "Cast":
            source = tf.as_dtype(node.attr["SrcT"].type)
            if source in (tf.float16, tf.bfloat16) and node.attr["DstT"].type == _FLOAT:
                return TensorPrecision(Width.NARROW, source)
        if node.op not in facts.MOVES:
            passes_width = inputs and self._is_inside_card_op(node.name)
            return TensorPrecision(
                max(t.width for t in inputs) if passes_width else self._by_role(node, inputs)
            )
        types = self._schema.input_types(node)
        carried = [t for t, dtype in zip(inputs, types, strict=False) if dtype in _CARRY_FLOATS]
        if not carried:
            return TensorPrecision(self._by_role(node, inputs))
        moved = self._joined(carried)
        if node.op in facts.PLACEHOLDERS:
            return TensorPrecision(Width.NARROW if moved.width is Width.NARROW else Width.WIDE)
        # A tensor array adds up the gradients that are written to it.
        is_rounded = node.op not in facts.CONTAINERS and _FLOAT in types
        return moved if is_rounded else TensorPrecision(moved.width)

    def _by_role(self, node: tf.NodeDef, inputs: list[TensorPrecision]) -> Width:
        role = self._roles[node.name]
        if Role.VARIABLE in role or Role.LIVE not in role:
            return Width.FOLLOWS
        # A loop's first iteration may work on constants where the later ones have activations.
        is_constant_yet = (
            inputs
            and all(known.width is Width.FOLLOWS for known in inputs)
            and node.op not in _STARTS_ACTIVATIONS
            and not any(Role.VARIABLE in self._roles[s] for s in self.inlined.values_taken(node))
        )
        return Width.FOLLOWS if is_constant_yet else Width.WIDE

    def _mask(self, node: tf.NodeDef, inputs: list[TensorPrecision]) -> float:
        if node.op == "Const" and node.attr["dtype"].type == _FLOAT:
            largest = largest_finite(node)
            return largest if largest >= rounding.largest(self._policy.dtype) else 0.0
        if node.op not in _CARRIES_MASK or Role.GRADIENT in self._roles[node.name]:
            return 0.0
        return max((known.mask for known in inputs), default=0.0)

    def _may_have_float32_copy(self, node: tf.NodeDef) -> bool:
        role = self._roles[node.name]
        if role & (Role.GRADIENT | Role.AFTER_GRADIENT) or node.op in _NEVER_COPIED:
            return False
        if Role.AFTER_CUBE not in role:
            return True
        # What a model's layers give is stored as they give it. A moving average differs from them
        # in that it starts from state that is not trained.
        computed, _ = self._schema.data_positions(node, tf.float32)
        states = (self._roles[node.input[position]] for position in computed)
        return any(role & (Role.STATE | Role.LIVE) == Role.STATE for role in states) or any(
            source in self
            and self[source].has_float32_copy
            and Role.AFTER_CUBE in self._roles[source]
            for source in self.inlined.values_taken(node)
        )


def is_tagged(roles: Roles, name: str | None, tag: str) -> bool:
    """Whether an inlined node has `tag`, or inherits it from its forward op or its call."""
    if not name:
        return False
    return (
        tag in roles.inlined.original(name).attr
        or is_tagged(roles, roles.gradients.forward_of(name), tag)
        or is_tagged(roles, caller_of(name), tag)
    )


def _by_position(positions: list[int], types: Iterable[tf.DType | None]) -> dict[int, tf.DType]:
    return {i: dtype for i, dtype in zip(positions, types, strict=False) if dtype is not None}
