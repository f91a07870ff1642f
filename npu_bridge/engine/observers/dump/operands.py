"""Finds the tensors of an op that can be looked at without changing what a step does."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts, imported
from npu_bridge.graph.inlined import InlinedGraph, is_boundary
from npu_bridge.graph.nodes import control_inputs, data_inputs, node_name, split_input, tensor_name

INPUT, OUTPUT, UNROUNDED = "input", "output", "unrounded"

#: Their output is the memory of one and the same input, whenever they run.
_ALIASING = facts.VIEWS - (facts.MERGES | facts.Ops("Bitcast Snapshot"))
_NOT_COMPUTING = facts.VARIABLES | facts.CONTROL_FLOW | facts.Ops("Const NoOp")


class Operand(NamedTuple):
    side: str
    position: int
    tensor: str
    dtype: tf.DType
    #: The reference variable whose memory this is. Its update may land before a tap has looked,
    #: so the value is taken before the step.
    variable: str | None = None
    #: Whether a tap can take it. A reference that is not initialized would fail the step.
    is_wired: bool = True


def is_computing(node: tf.NodeDef) -> bool:
    if imported.is_imported(node.name):
        return imported.is_own(node)
    return node.op not in _NOT_COMPUTING and not is_boundary(node)


def operands_of(
    inlined: InlinedGraph, name: str, feeds: Collection[str], needed: Collection[str]
) -> Iterator[Operand]:
    """Yield the inputs and outputs of a user's op that the step has anyway, and NumPy can hold."""
    node = inlined.nodes[name]
    # An op that waits for others may be meant to see their update. One that writes is not.
    sees_start = node.op in facts.TAKES_REFERENCE or not control_inputs(node)
    for position, (source, dtype) in enumerate(_typed_inputs(inlined, node)):
        tensor = tensor_name(source)
        if not _is_plain(dtype):
            continue
        if tensor in feeds:
            yield Operand(INPUT, position, tensor, tf.as_dtype(dtype))
        elif node_name(source) in needed:  # A fused kernel does without some.
            variable = _variable_behind(inlined, tensor, feeds)
            producer = inlined.nodes[node_name(source)].op
            is_reference = producer in facts.GIVES_REFERENCE
            if variable and is_reference and (sees_start or node.op == "IsVariableInitialized"):
                yield Operand(INPUT, position, tensor, tf.as_dtype(dtype), variable, is_wired=False)
            else:
                variable = variable if sees_start else None
                yield Operand(INPUT, position, tensor, tf.as_dtype(dtype), variable)
    for position, dtype in enumerate(inlined.schema.output_types(node)):
        if _is_plain(dtype):
            tensor = f"{name}:{position}"
            variable = _variable_behind(inlined, tensor, feeds)
            yield Operand(OUTPUT, position, tensor, tf.as_dtype(dtype), variable)


def _typed_inputs(inlined: InlinedGraph, node: tf.NodeDef) -> Iterator[tuple[str, int]]:
    if not imported.is_own(node):
        yield from zip(data_inputs(node), inlined.schema.input_types(node), strict=True)
    for source in imported.inputs_of(node):
        producer, index = split_input(source)
        yield source, inlined.schema.output_types(inlined.nodes[producer])[index or 0]


def _is_plain(dtype: int) -> bool:
    kind = tf.as_dtype(dtype)
    return bool(kind.is_numpy_compatible and not kind.is_quantized)


def _variable_behind(inlined: InlinedGraph, tensor: str, feeds: Collection[str]) -> str | None:
    while tensor not in feeds:
        node = inlined.nodes[node_name(tensor)]
        if node.op in facts.REFERENCE_VARIABLES:
            return str(node.name)
        if node.op not in _ALIASING or control_inputs(node) or is_boundary(node):
            break
        tensor = tensor_name(node.input[0])
    return None
