"""Rewrites nodes so that they compute as a precision policy asks.

A lowered op moves to the name ``<name>/_npu_raw``, and its old name gives the rounded result.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.passes.calls import CallExtension
from npu_bridge.engine.passes.precision import float32_copies, masks, pooling, sigmoid
from npu_bridge.engine.passes.precision.analysis import Lowering, PrecisionAnalysis, Width
from npu_bridge.engine.passes.precision.policy import PrecisionPolicy
from npu_bridge.engine.passes.precision.rounders import Rounder, RoundingSite
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts, imported, tags
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import (
    altered,
    make_node,
    make_placeholder,
    node_name,
    split_input,
    tensor_name,
    type_list,
)
from npu_bridge.graph.roles import Role, Roles
from npu_bridge.ops.rounding import HF32

RAW = "/_npu_raw"
#: Ends the name of a product's rounding that raises no overflow flag. Only dumps read it.
SILENT = "/_npu_silent"
#: A card's compiler makes a bias an input of these, which add it to their float32 sums.
_TAKES_BIAS = facts.Ops("Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative MatMul")


class OverflowRisks(NamedTuple):
    """Where a lowered op can raise the overflow flag, and the type that each value must fit."""

    inputs: dict[int, tf.DType]
    #: With the tensor that is rounded.
    outputs: dict[int, tuple[str, tf.DType]]


class Precision:
    """The precision pass, and what plans must know of its work. Nodes have their inlined names."""

    def __init__(self, policy: PrecisionPolicy, roles: Roles, rounder: Rounder) -> None:
        self.analysis = PrecisionAnalysis(policy, roles)
        self.rounder = rounder
        self.policy = policy
        self._roles = roles
        self._inlined = roles.inlined
        #: The chip whose last bits are followed.
        self._chip = None if rounder.only_measures else policy.chip

    def lower(self, node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
        name = scope.prefix + node.name
        role = self._roles[name]
        if name in self._inlined.calls and node.op not in facts.STORES:
            return [node]
        if node.op in facts.STORES or (Role.AFTER_GRADIENT in role and node.op != "IdentityN"):
            return [float32_copies.reading_copies(node, scope, self.analysis)]
        if node.op == "NoOp" and Role.GRADIENT in role:
            return [self._waiting_for_raw_ops(node, scope)]

        node, added = float32_copies.with_copy(node, scope, self.analysis)
        lowering = self.analysis.lowering(name)
        if lowering is None and self._chip and (positions := self.analysis.hf32_inputs(name)):
            lowering = Lowering(dict.fromkeys(positions, HF32), {})
        return [*added, node] if lowering is None else self._lowered(node, scope, lowering, added)

    def through_call(self, call: Call, scope: Scope, extension: CallExtension) -> None:
        float32_copies.through_call(call, scope, extension, self.analysis)

    def float32_copies_of(self, tensors: Iterable[str]) -> dict[str, str]:
        """Give the unrounded copy of each of a graph's `tensors` that has one."""
        users = (tensor for tensor in tensors if tensor in self.analysis)
        return {
            t: self._sum_for_bias(t) or float32_copies.exact(t, "", self.analysis)
            for t in users
            if self.analysis[t].has_float32_copy or self._sum_for_bias(t)
        }

    def products_behind(self, name: str) -> list[str]:
        """Give the products to whose unrounded sums a node adds a bias."""
        if not self._chip or name not in self._inlined.nodes or not self.analysis.lowering(name):
            return []
        node = self._inlined.nodes[name]
        sources = (node.input[i] for i in self._biased_inputs(node, Scope(self._roles)))
        return [node_name(source) for source in sources if self._sum_for_bias(source)]

    def silent_form(self, tensor: str) -> str:
        """Give the rounding of a product that raises no flag, and any other tensor as it is."""
        return f"{node_name(tensor)}{SILENT}:0" if self._sum_for_bias(tensor) else tensor

    def rounding_of_feed(self, tensor: str) -> list[tf.NodeDef]:
        """Make a placeholder and its rounding, if the users of `tensor` expect it rounded."""
        dtype = self.analysis[tensor].rounded_to if tensor in self.analysis else None
        if dtype is None:
            return []
        name, index = split_input(tensor)
        fed = make_placeholder(f"{name}/_npu_fed_{index}", tf.float32)
        site = self._site(name, dtype, tensor, is_input=False)._replace(is_silent=False)
        return [fed, self.rounder.round(f"{fed.name}/rounded", fed.name, site)]

    def risks(self, name: str) -> OverflowRisks:
        lowering, node = self.analysis.lowering(name), self._inlined.nodes[name]
        if lowering is None:
            return OverflowRisks({}, {})
        is_masked = masks.operands(node, self.analysis)
        first = self._inlined.nodes[imported.entry_of(node) or name]
        taken = self.analysis.lowering(first.name) or lowering
        inputs = {
            position: dtype
            for position, dtype in taken.inputs.items()
            if self.analysis[first.input[position]].rounded_to is not dtype
            and Role.VARIES in self._roles[first.input[position]]
            and position not in is_masked
        }
        if imported.is_own(node):  # Its inputs are numbered as the ONNX node takes them.
            sources = imported.inputs_of(node)
            named = {tensor_name(first.input[i]): dtype for i, dtype in inputs.items()}
            inputs = {i: named[source] for i, source in enumerate(sources) if source in named}
        if not self._rounds_result(node, lowering) or Role.VARIES not in self._roles[name]:
            return OverflowRisks(inputs, {})
        raw = name + (masks.CLAMPED if is_masked else RAW)
        return OverflowRisks(
            inputs, {i: (f"{raw}:{i}", dtype) for i, dtype in lowering.outputs.items()}
        )

    def _biased_inputs(self, node: tf.NodeDef, scope: Scope) -> list[int]:
        """Give the positions of the inputs to which `node` adds a weight or a constant."""
        if node.op not in ("Add", "AddV2"):
            return [0] if node.op == "BiasAdd" else []
        widths = [self.analysis[scope.prefix + source].width for source in node.input[:2]]
        return [position for position in (0, 1) if widths[1 - position] is Width.FOLLOWS]

    def _sum_for_bias(self, source: str, prefix: str = "") -> str | None:
        """Give the unrounded form of a lowered product, which is what a bias is added to."""
        producer = self._inlined.nodes.get(prefix + node_name(source)) if self._chip else None
        if producer is None or tags.acting_type(producer) not in _TAKES_BIAS:
            return None
        return f"{node_name(source)}{RAW}:0" if self.analysis[prefix + source].rounded_to else None

    def _waiting_for_raw_ops(self, gate: tf.NodeDef, scope: Scope) -> tf.NodeDef:
        """Have a gate wait for ops and not their roundings, which would run unused gradients."""

        def is_renamed(name: str) -> bool:
            lowering = self.analysis.lowering(name)
            return lowering is not None and self._rounds_result(self._inlined.nodes[name], lowering)

        return altered(
            gate, (s + RAW if is_renamed(scope.prefix + s[1:]) else s for s in gate.input)
        )

    def _rounds_result(self, node: tf.NodeDef, lowering: Lowering) -> bool:
        if node.op not in facts.SELECTS and not pooling.only_selects(node):
            return bool(lowering.outputs)
        inputs, _ = self._inlined.schema.data_positions(node, tf.float32)
        is_exact = {lowering.inputs.get(position) for position in inputs} == set(
            lowering.outputs.values()
        )
        return bool(lowering.outputs) and not is_exact

    def _lowered(
        self, node: tf.NodeDef, scope: Scope, lowering: Lowering, added: list[tf.NodeDef]
    ) -> list[tf.NodeDef]:
        name = scope.prefix + node.name
        masked = masks.operands(self._inlined.nodes[name], self.analysis)
        raw = altered(node, node.input)
        for position, dtype in lowering.inputs.items():
            raw.input[position] = self._input(
                node, scope, position, dtype, position in masked, added
            )
        if pooling.is_max_gradient(node, scope):
            pooling.pool_again(raw, node.name, added)
        for position in () if masked else self._biased_inputs(node, scope):
            if raw.input[position] == (source := node.input[position]):
                raw.input[position] = self._sum_for_bias(source, scope.prefix) or source
        is_stepwise = self._chip is not None and self._chip.rounds_inside_sigmoid
        if is_stepwise and node.op == "Sigmoid" and lowering.outputs.get(0) == tf.float16:
            site = self._site(name, tf.float16, name, is_input=False)
            raw = sigmoid.in_steps(raw, site, self.rounder, added)
        added.append(raw)
        if not self._rounds_result(node, lowering):
            return added

        raw.name += RAW
        types = self._inlined.schema.output_types(node)
        results = [f"{raw.name}:{index}" for index in range(len(types))]
        for index, dtype in lowering.outputs.items():
            site = self._site(name, dtype, name, is_input=False)
            if masked:
                operands = [raw.input[position] for position in masked]
                results[index] = masks.clamp_masks_in_sum(
                    node.name, raw.name, operands, site, self.rounder, added
                )
            if self._sum_for_bias(node.name, scope.prefix):
                silent = site._replace(is_silent=True)
                added.append(self.rounder.round(node.name + SILENT, results[index], silent))
            rounded = node.name if len(results) == 1 else f"{node.name}/_npu_round_{index}"
            added.append(self.rounder.round(rounded, results[index], site))
            results[index] = rounded
        if len(results) > 1:
            added.append(make_node(node.name, "IdentityN", results, T=type_list(types)))
        return added

    def _input(
        self,
        node: tf.NodeDef,
        scope: Scope,
        position: int,
        dtype: tf.DType,
        is_masked: bool,
        added: list[tf.NodeDef],
    ) -> str:
        source = node.input[position]
        known, shares = self.analysis[scope.prefix + source], self.rounder.shares_inputs
        if shares and self.analysis.is_rounded(scope.prefix + source, dtype):
            return source
        site = self._site(scope.prefix + node.name, dtype, scope.prefix + source, is_input=True)
        is_masked = is_masked and not site.is_silent
        if shares and not is_masked and not scope.depends_on_timing(source):
            producer, index = split_input(source)
            name = f"{producer}/_npu_as_{dtype.name}_{index}"
        else:
            name, source = (
                f"{node.name}/_npu_input_{position}",
                scope.as_read_by(node, position, added),
            )
        if is_masked:
            source = masks.clamp_masks_in_input(name, source, known.mask, site, self.rounder, added)
        added.append(self.rounder.round(name, source, site))
        return name

    def _site(self, name: str, dtype: tf.DType, value: str, *, is_input: bool) -> RoundingSite:
        role, op = self._roles[value], tags.acting_type(self._inlined.original(name))
        is_silent = Role.VARIES not in role or dtype == HF32
        overflow = runtime.overflow_of(self.policy.chip)
        return RoundingSite(name, op, is_input, Role.GRADIENT in role, dtype, is_silent, overflow)


def summing_in_float32(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Compute a declared float16 op in float32, and cast its result back. That may give inf."""
    wide, added = altered(node, node.input, node.name + RAW), list[tf.NodeDef]()
    wide.attr["T"].type = tf.float32.as_datatype_enum
    for position in scope.inlined.schema.data_positions(node, tf.float16)[0]:
        name, source = f"{node.name}/_npu_input_{position}", scope.as_read_by(node, position, added)
        added.append(make_node(name, "Cast", [source], SrcT=tf.float16, DstT=tf.float32))
        wide.input[position] = name
    if pooling.is_max_gradient(node, scope):
        pooling.pool_again(wide, node.name, added)
    narrow = make_node(node.name, "Cast", [wide.name], SrcT=tf.float32, DstT=tf.float16)
    return [*added, wide, narrow]
