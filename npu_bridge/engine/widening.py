"""Computes a script's own float16 ops in float32, since TensorFlow's float16 kernels are slow.

Each such tensor gets a *wide* twin: float32, rounded to float16 values. Ops read the twins, and the
float16 tensor is made, under its own name, only if something else asks for it.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.nodes import data_inputs, make_node, tensor_name, type_list, user_name
from npu_bridge.engine.schema import Schema
from npu_bridge.ops import native

_HALF, _FLOAT = tf.float16.as_datatype_enum, tf.float32.as_datatype_enum
_COMPUTING = op_lists.CUBE | op_lists.GREY | op_lists.BLACK
_MOVING = op_lists.MOVING - op_lists.CONTROL_FLOW - {"PlaceholderWithDefault", "CheckNumerics"}
_MEASURING = frozenset({"Shape", "ShapeN", "Size", "Rank"})


class Widening:
    def __init__(self, schema: Schema) -> None:
        #: The twin of each float16 tensor that is computed wide.
        self.twins: dict[str, str] = {}
        self._schema = schema
        self._casts: dict[str, str] = {}

    def rewrite(self, nodes: list[tf.NodeDef]) -> list[tf.NodeDef]:
        return [new for node in nodes for new in self._rewritten(node)]

    def _rewritten(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        if node.op == "Cast":
            return self._cast(node)
        if "T" not in node.attr or node.attr["T"].type != _HALF or not native.available():
            return [node]
        family = op_lists.family(node.op)
        inputs, outputs = self._schema.retypable_positions(node, tf.float16, tf.float32)
        is_at_hand = all(tensor_name(node.input[i]) in self.twins for i in inputs)
        is_free = is_at_hand and (family in _MOVING or family in _MEASURING)
        if not inputs or not (family in _COMPUTING or is_free):
            return [node]

        wide = copy.deepcopy(node)
        added: list[tf.NodeDef] = []
        wide.attr["T"].type = _FLOAT
        for position in inputs:
            wide.input[position] = self._widened(node, position, added)
        if not outputs:
            return [*added, wide]
        wide.name += "/_npu_wide"
        added.append(wide)

        types = self._schema.output_types(node)
        results = [f"{wide.name}:{index}" for index in range(len(types))]
        for index in outputs:
            twin = results[index]
            if not is_free and family not in op_lists.EXACT:
                added.append(_narrow(f"{node.name}/_npu_twin_{index}", [twin]))
                twin = f"{added[-1].name}:0"
            self.twins[f"{node.name}:{index}"] = twin
            results[index] = node.name if len(types) == 1 else f"{node.name}/_npu_half_{index}"
            added.append(
                make_node(results[index], "Cast", [twin], SrcT=tf.float32, DstT=tf.float16)
            )
        if len(types) > 1:
            added.append(make_node(node.name, "IdentityN", results, T=type_list(types)))
        return added

    def _cast(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        types = node.attr["SrcT"].type, node.attr["DstT"].type
        source, waits = tensor_name(node.input[0]), node.input[1:]
        truncates = "Truncate" in node.attr and node.attr["Truncate"].b
        if types == (_FLOAT, _HALF) and not truncates and native.available():
            twin = _narrow(f"{node.name}/_npu_twin_0", list(node.input))
            self.twins[f"{node.name}:0"] = f"{twin.name}:0"
            return [twin, node]
        if types == (_HALF, _FLOAT) and source in self.twins:
            return [make_node(node.name, "Identity", [self.twins[source], *waits], T=tf.float32)]
        return [node]

    def _widened(self, node: tf.NodeDef, position: int, added: list[tf.NodeDef]) -> str:
        source = tensor_name(node.input[position])
        if source in self.twins:
            return self.twins[source]
        # A variable must be read no earlier than the op itself would have read it.
        waits = node.input[len(data_inputs(node)) :]
        if source in self._casts and not waits:
            return self._casts[source]
        added.append(widen(f"{node.name}/_npu_widened_{position}", [source, *waits]))
        if not waits:
            self._casts[source] = added[-1].name
        return added[-1].name


def widened_ops(needed: Iterable[str]) -> set[str]:
    """The user's ops for which nodes among `needed` compute a twin."""
    return {user_name(name) for name in needed if name.endswith(("/_npu_wide", "/_npu_twin_0"))}


def widen(name: str, inputs: list[str]) -> tf.NodeDef:
    return make_node(name, "Cast", inputs, SrcT=tf.float16, DstT=tf.float32)


def _narrow(name: str, inputs: list[str]) -> tf.NodeDef:
    return make_node(name, "NpuNarrow", inputs, type=tf.float16)
