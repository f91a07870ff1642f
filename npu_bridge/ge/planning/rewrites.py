"""Rewrites that change no result, and let more of a program be cut or split."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.builder import ProgramBuilder, TypedProgram
from npu_bridge.ge.structure import written_variables
from npu_bridge.ge.tensors import TensorInfo
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import (
    altered,
    control_inputs,
    data_inputs,
    make_const,
    make_node,
    node_name,
)
from npu_bridge.models.model import shape_of
from npu_bridge.models.weights import reading

_HAS_EFFECT = facts.CONTROL_FLOW | (facts.STATEFUL - facts.READS_VARIABLE)


def rewritten(typed: TypedProgram) -> TypedProgram:
    builder, written = ProgramBuilder(typed, "prepared"), written_variables(*typed)
    _drop_needless_edges(builder, written)
    roots = set(typed.program.roots)
    for node in list(builder.nodes.values()):
        if node.op == "ResourceGather" and node_name(node.input[0]) not in written:
            _gather_from_value(builder, node)
        elif _joins_constant_axes(builder, node) and node.name not in roots:
            _fold(builder, node)
        elif written:
            _read_after_waiting(builder, node, written)
        elif node.op == "Slice":
            _leave_whole_sizes_open(builder, node)
    return builder.finish()


def _drop_needless_edges(builder: ProgramBuilder, written: set[str]) -> None:
    """Skip copies of handles, and wait for nothing that has no effect.

    An inlined function has both. Its result waits for every read, which would put all the weights
    in the last stage.
    """
    library, handles, effectless = builder.tensors.library, dict[str, str](), set[str]()
    for name, node in builder.nodes.items():
        inputs = [handles.get(s, s) for s in node.input if s[0] != "^" or s[1:] not in effectless]
        if inputs != node.input:
            builder.nodes[name] = altered(node, inputs)
        if node.op == "Identity" and len(inputs) == 1:
            origin = builder.nodes[node_name(inputs[0])]
            if origin.op == "VarHandleOp":
                handles[f"{name}:0"] = inputs[0]
        if node.op in facts.VARIABLES:
            has_effect = name in written
        else:
            has_effect = node.op in _HAS_EFFECT or bool(library.called_by(node))
        if not has_effect and effectless.issuperset(map(node_name, inputs)):
            effectless.add(name)


def _joins_constant_axes(builder: ProgramBuilder, node: tf.NodeDef) -> bool:
    """Whether `node` concatenates integer constants, as `tf.tensordot` does for a permutation.

    A transpose can be split only if its permutation is a constant.
    """
    if node.op != "ConcatV2" or not builder.tensors.outputs[node.name][0].dtype.is_integer:
        return False
    sources = [builder.nodes[node_name(source)] for source in node.input]
    return all(source.op == "Const" and not source.input for source in sources)


def _fold(builder: ProgramBuilder, concat: tf.NodeDef) -> None:
    sources = (builder.nodes[node_name(source)] for source in concat.input)
    *pieces, axis = (tf.make_ndarray(source.attr["value"].tensor) for source in sources)
    [result] = builder.tensors.outputs[concat.name]
    builder.nodes[concat.name] = make_const(concat.name, np.concatenate(pieces, axis), result.dtype)


def _leave_whole_sizes_open(builder: ProgramBuilder, node: tf.NodeDef) -> None:
    """Make a slice's size -1 where it takes a whole axis, which is right for a share too."""
    sizes, shape = builder.nodes[node_name(node.input[2])], builder.tensors.of(node.input[0]).shape
    if sizes.op == "Const" and not sizes.input and shape is not None:
        given = zip(tf.make_ndarray(sizes.attr["value"].tensor).tolist(), shape, strict=True)
        opened = [-1 if size == whole else size for size, whole in given]
        constant = builder.constant(opened, builder.tensors.of(node.input[2]).dtype)
        builder.nodes[node.name] = altered(node, [*node.input[:2], constant, *node.input[3:]])


def _gather_from_value(builder: ProgramBuilder, node: tf.NodeDef) -> None:
    """Gather from a read of the variable, since an op on a handle cannot be split or copied."""
    variable = builder.nodes[node_name(node.input[0])]
    if variable.op != "VarHandleOp":
        return
    read, shape = reading(variable), shape_of(tf.TensorShape(variable.attr["shape"].shape))
    [result] = builder.tensors.outputs[node.name]
    table = builder.add(read, [TensorInfo(result.dtype, shape, shape, shape)], None)
    batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
    inputs = [table, node.input[1], builder.constant(batch_dims), *node.input[2:]]
    types = {"Tparams": result.dtype, "Tindices": node.attr["Tindices"], "Taxis": tf.int32}
    builder.nodes[node.name] = make_node(
        node.name, "GatherV2", inputs, batch_dims=batch_dims, **types
    )


def _read_after_waiting(builder: ProgramBuilder, node: tf.NodeDef, written: set[str]) -> None:
    """Give an op that waits for others its own read of a reference variable.

    The shared read is an alias, through which the op sees a write that it waited for. Across a cut
    it would be a copy, taken too early.
    """
    inputs, waits = list(node.input), control_inputs(node)
    for position, source in enumerate(data_inputs(node) if waits else ()):
        read = builder.nodes[node_name(source)]
        if read.op == "Identity" and len(read.input) == 1 and node_name(read.input[0]) in written:
            own = altered(read, [*read.input, *waits], builder.name_for("read"))
            inputs[position] = builder.add(own, builder.tensors.outputs[read.name], None)
            builder.nodes[node.name] = altered(node, inputs)
