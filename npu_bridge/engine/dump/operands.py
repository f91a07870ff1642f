"""Finds the tensors of an op that can be looked at without changing what a step does."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import VARIABLE_OPS, data_inputs, node_name, tensor_name

INPUT, OUTPUT, UNROUNDED = "input", "output", "unrounded"

_REFERENCE_VARIABLES = VARIABLE_OPS - {"VarHandleOp"}
_PASS_REFERENCES = frozenset({"RefSwitch", "RefEnter", "RefIdentity"})
#: Their output is their input's own memory.
_ALIASING = _PASS_REFERENCES | {
    *("Identity", "StopGradient", "Switch", "Enter", "Reshape", "ExpandDims", "Squeeze")
}
_CONTROL_FLOW = {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"}
_NOT_COMPUTING = VARIABLE_OPS | _CONTROL_FLOW | {"Const", "NoOp", "ControlTrigger"}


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
    return node.op.removeprefix("Ref") not in _NOT_COMPUTING


def operands_of(
    mirror: Mirror, name: str, feeds: Collection[str], needed: Collection[str]
) -> Iterator[Operand]:
    """The inputs and outputs of a user's op that the step has anyway, and that NumPy can hold."""
    node = mirror.originals[name]
    # An op that waits for others may be meant to see their update. One that writes is not.
    writes = any(argument.is_ref for argument in mirror.schema.op_def(node.op).input_arg)
    sees_start = writes or not _waits(node)
    inputs = zip(data_inputs(node), mirror.schema.input_types(node), strict=True)
    for position, (source, dtype) in enumerate(inputs):
        tensor = tensor_name(source)
        if not _is_plain(dtype):
            continue
        if tensor in feeds:
            yield Operand(INPUT, position, tensor, tf.as_dtype(dtype))
        elif node_name(source) in needed:  # A fused kernel does without some.
            variable = _variable_behind(mirror, tensor, feeds)
            is_reference = mirror.originals[node_name(source)].op in (
                _REFERENCE_VARIABLES | _PASS_REFERENCES
            )
            if variable and is_reference and (sees_start or node.op == "IsVariableInitialized"):
                yield Operand(INPUT, position, tensor, tf.as_dtype(dtype), variable, is_wired=False)
            else:
                variable = variable if sees_start else None
                yield Operand(INPUT, position, tensor, tf.as_dtype(dtype), variable)
    for position, dtype in enumerate(mirror.schema.output_types(mirror.nodes[name])):
        if _is_plain(dtype):
            tensor = f"{name}:{position}"
            variable = _variable_behind(mirror, tensor, feeds)
            yield Operand(OUTPUT, position, tensor, tf.as_dtype(dtype), variable)


def _is_plain(dtype: int) -> bool:
    kind = tf.as_dtype(dtype)
    return bool(kind.is_numpy_compatible and not kind.is_quantized)


def _waits(node: tf.NodeDef) -> bool:
    return any(source.startswith("^") for source in node.input)


def _variable_behind(mirror: Mirror, tensor: str, feeds: Collection[str]) -> str | None:
    while tensor not in feeds:
        node = mirror.originals[node_name(tensor)]
        if node.op in _REFERENCE_VARIABLES:
            return str(node.name)
        if node.op not in _ALIASING or _waits(node):
            break
        tensor = tensor_name(node.input[0])
    return None
