"""Rewrites nodes so that they compute as a precision policy asks.

A lowered op moves to the name ``<name>/_npu_raw``, and its old name gives the rounded result.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists, scopes
from npu_bridge.engine.functions import called_functions, rewrite_body
from npu_bridge.engine.nodes import data_inputs, make_node, node_name, tensor_name, type_list
from npu_bridge.engine.precision import files
from npu_bridge.engine.precision.policy import Policy, Reach
from npu_bridge.engine.precision.rounders import Rounder, Site
from npu_bridge.engine.precision.status import StatusOps
from npu_bridge.engine.roles import Role, Roles
from npu_bridge.engine.schema import Schema
from npu_bridge.ops import rounding

RAW_SUFFIX = "/_npu_raw"

_FLOAT = tf.float32.as_datatype_enum
_SUMS = frozenset({"Add", "AddN", "BiasAdd", "Sub"})
_CARRIES_MASK = _SUMS | op_lists.MOVING | {"Mul", "Neg", "Select", "Cast"}


class _Plan(NamedTuple):
    """The types that an op's inputs and outputs are rounded to, by position."""

    inputs: dict[int, tf.DType]
    outputs: dict[int, tf.DType]


class Lowering:
    """Lowers the nodes of one growing graph, or of one function's body."""

    def __init__(
        self,
        policy: Policy,
        rounder: Rounder,
        schema: Schema,
        roles: Roles,
        find_function: Callable[[str], Any],
        prefix: str = "",
    ) -> None:
        self.policy = policy
        #: The type of each lowered tensor.
        self.lowered: dict[str, tf.DType] = {}
        #: For each lowered op, the tensors that can overflow there, and the types they must fit.
        self.at_risk: dict[str, dict[str, tf.DType]] = defaultdict(dict)
        #: The lowered copies of functions, for the caller to take.
        self.new_functions: list[Any] = []
        self._rounder = rounder
        self._schema = schema
        self._roles = roles
        self._find_function = find_function
        self._prefix = prefix
        self._status = StatusOps(rounder)
        self._renamed: set[str] = set()
        self._exempt: set[str] = set()
        #: Nodes that hold a constant too large for the type, such as the -1e9 of an attention mask.
        self._masks: set[str] = set()
        self._rounded: dict[tuple[str, tf.DType], str] = {}

    def rewrite(self, nodes: list[tf.NodeDef]) -> list[tf.NodeDef]:
        """Give the nodes to run in place of `nodes`, whose roles must be known."""
        return self._status.connect([new for node in nodes for new in self._rewritten(node)])

    def _rewritten(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        family = op_lists.family(node.op)
        if node.op == "NoOp" and Role.GRADIENT in self._roles[node.name]:
            return [self._waiting_for_raw_ops(node)]
        if self._holds_mask(node, family):
            self._masks.add(node.name)
        if family in op_lists.MOVING or family == "Cast":
            self._pass_on(node)
            return [node]
        if self._is_exempt(node):
            self._exempt.add(node.name)
            return [node]
        if called_functions(node, self._schema):
            return [self._calling_lowered_functions(node)]
        plan = self._plan(node, family)
        return [node] if plan is None else self._lowered(node, family, plan)

    def _waiting_for_raw_ops(self, gate: tf.NodeDef) -> tf.NodeDef:
        """Rounding has a side effect, so waiting for it would compute unused gradients."""
        gate = copy.deepcopy(gate)
        gate.input[:] = [s + RAW_SUFFIX if s[1:] in self._renamed else s for s in gate.input]
        return gate

    def _is_exempt(self, node: tf.NodeDef) -> bool:
        is_tagged = scopes.KEEP_DTYPE_TAG in node.attr or scopes.HOST_TAG in node.attr
        return is_tagged or self._roles.forward_of.get(node.name) in self._exempt

    def _holds_mask(self, node: tf.NodeDef, family: str) -> bool:
        if node.op == "Const" and node.attr["dtype"].type == _FLOAT:
            # A literal that repeats one value is stored once, whatever its shape.
            literal = node.attr["value"].tensor
            packed = np.frombuffer(literal.tensor_content, np.float32)
            values = packed if packed.size else np.array(literal.float_val)
            return bool(np.any(np.abs(values) >= rounding.largest(self.policy.dtype)))
        if family not in _CARRIES_MASK or Role.GRADIENT in self._roles[node.name]:
            return False
        return any(node_name(source) in self._masks for source in data_inputs(node))

    def _pass_on(self, node: tf.NodeDef) -> None:
        """Note that the outputs of an op that only moves values are lowered, if its inputs are."""
        if node.op == "Cast":
            source = tf.as_dtype(node.attr["SrcT"].type)
            types = {source if source in (tf.float16, tf.bfloat16) else None}
        else:
            inputs = zip(data_inputs(node), self._schema.input_types(node), strict=True)
            types = {self.lowered.get(tensor_name(s)) for s, dtype in inputs if dtype == _FLOAT}
        if len(types) == 1 and None not in types:
            for index, dtype in enumerate(self._schema.output_types(node)):
                if dtype == _FLOAT:
                    self.lowered[f"{node.name}:{index}"] = next(iter(types))

    def _plan(self, node: tf.NodeDef, family: str) -> _Plan | None:
        role = self._roles[node.name]
        if Role.LIVE not in role or role & (Role.AFTER_GRADIENT | Role.UPKEEP):
            return None
        inputs, outputs = self._schema.retypable_positions(node, tf.float32, tf.float16)
        if not outputs:
            return None
        if pin := self.policy.pin(self._prefix + node.name, family):
            return _Plan(_pinned(inputs, pin.inputs), _pinned(outputs, pin.outputs))
        colour = self.policy.colour(family)
        sources = [node.input[position] for position in inputs]
        if colour == files.BLACK or (colour == files.GREY and not self._are_lowered(sources)):
            return None
        if self.policy.reach is Reach.CUBE_INPUTS:
            outputs = []
        return _Plan(*(dict.fromkeys(side, self.policy.dtype) for side in (inputs, outputs)))

    def _are_lowered(self, sources: list[str]) -> bool:
        """Whether the activations among `sources` all are. Weights and constants follow them."""
        lowered = [tensor_name(source) in self.lowered for source in sources]
        roles = [self._roles[source] for source in sources]
        return any(lowered) and all(
            is_lowered or Role.VARIABLE in role or Role.LIVE not in role
            for is_lowered, role in zip(lowered, roles, strict=True)
        )

    def _lowered(self, node: tf.NodeDef, family: str, plan: _Plan) -> list[tf.NodeDef]:
        raw = copy.deepcopy(node)
        added: list[tf.NodeDef] = []
        for position, dtype in plan.inputs.items():
            raw.input[position] = self._rounded_input(node, position, dtype, added)
        self.lowered.update((f"{node.name}:{i}", dtype) for i, dtype in plan.outputs.items())
        all_inputs, _ = self._schema.retypable_positions(node, tf.float32, tf.float16)
        types = {plan.inputs.get(position) for position in all_inputs}
        is_exact = family in op_lists.EXACT and types == set(plan.outputs.values())
        if is_exact or not plan.outputs:
            return [*added, raw]

        raw.name += RAW_SUFFIX
        self._renamed.add(node.name)
        added.append(raw)
        # A score added to a clamped mask lands beyond the range, and means no more than the mask.
        is_silent = family in _SUMS and node.name in self._masks
        output_types = self._schema.output_types(node)
        results = [f"{raw.name}:{index}" for index in range(len(output_types))]
        for index, dtype in plan.outputs.items():
            name = node.name if len(results) == 1 else f"{node.name}/_npu_round_{index}"
            site = self._site(node, dtype, node.name, is_input=False, is_silent=is_silent)
            added.append(self._rounder.round(name, results[index], site))
            if not site.is_silent:
                self.at_risk[node.name][results[index]] = dtype
            results[index] = name
        if len(results) > 1:
            added.append(make_node(node.name, "IdentityN", results, T=type_list(output_types)))
        return added

    def _rounded_input(
        self, node: tf.NodeDef, position: int, dtype: tf.DType, added: list[tf.NodeDef]
    ) -> str:
        source = tensor_name(node.input[position])
        is_shared = self._rounder.shares_inputs
        if is_shared and self.lowered.get(source) == dtype:
            return source
        is_silent = node_name(source) in self._masks
        site = self._site(node, dtype, source, is_input=True, is_silent=is_silent)
        if not site.is_silent:
            self.at_risk[node.name][source] = dtype
        # A variable must be read no earlier than the op itself would have read it.
        waits = [s for s in node.input if s[0] == "^" and Role.VARIABLE in self._roles[source]]
        is_shared = is_shared and not waits
        if is_shared and (source, dtype) in self._rounded:
            return self._rounded[source, dtype]

        name = f"{node.name}/_npu_input_{position}"
        added.append(self._rounder.round(name, node.input[position], site))
        added[-1].input.extend(waits)
        if is_shared:
            self._rounded[source, dtype] = name
        return name

    def _site(
        self, node: tf.NodeDef, dtype: tf.DType, value: str, *, is_input: bool, is_silent: bool
    ) -> Site:
        role = self._roles[value]
        is_silent = is_silent or Role.VARIES not in role
        name = self._prefix + node.name
        return Site(name, node.op, is_input, Role.GRADIENT in role, dtype, is_silent)

    def _calling_lowered_functions(self, node: tf.NodeDef) -> tf.NodeDef:
        """Each call gets copies of its own: a function may serve an input pipeline too."""
        role = self._roles[node.name]
        if role & (Role.AFTER_GRADIENT | Role.UPKEEP):
            return node
        node = copy.deepcopy(node)
        for index, (name, rename) in enumerate(called_functions(node, self._schema)):
            function = self._lowered_function(self._find_function(name), node)
            function.signature.name = f"{name}_npu_{self._prefix}{node.name}_{index}".replace(
                "/", ">"
            )
            self.new_functions.append(function)
            self._schema.declare(function.signature)
            rename(function.signature.name)
        return node

    def _lowered_function(self, function: Any, call: tf.NodeDef) -> Any:
        roles = Roles(self._schema, lambda node: True, self._roles[call.name] & Role.GRADIENT)
        sources = data_inputs(call)
        arguments = function.signature.input_arg
        is_loop = "While" in call.op
        for argument, source in zip(
            arguments, sources[len(sources) - len(arguments) :], strict=False
        ):
            role = self._roles[source] & ~Role.GRADIENT
            roles.declare(argument.name, role | Role.VARIES | Role.LIVE if is_loop else role)
        prefix = f"{self._prefix}{call.name}/"
        inner = Lowering(
            self.policy, self._rounder, self._schema, roles, self._find_function, prefix
        )

        def rewrite(body: list[tf.NodeDef]) -> list[tf.NodeDef]:
            roles.add(body)
            return inner.rewrite(body)

        lowered = rewrite_body(function, self._schema, rewrite)
        self.new_functions += inner.new_functions
        return lowered


def _pinned(positions: list[int], types: Iterable[tf.DType | None]) -> dict[int, tf.DType]:
    return {i: dtype for i, dtype in zip(positions, types, strict=False) if dtype is not None}
