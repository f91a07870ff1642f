"""Rewrites that change no result, and let more of a program be cut or split."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.draft import Draft, Known
from npu_bridge.ge.structure import written_variables
from npu_bridge.ge.tensors import TensorInfo
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import (
    altered,
    make_const,
    make_node,
    node_name,
)
from npu_bridge.models.model import shape_of
from npu_bridge.models.weights import reading

_MATTERS = facts.CONTROL_FLOW | (facts.STATEFUL - facts.READS_VARIABLE)


def rewritten(known: Known) -> Known:
    draft, written = Draft(known, "prepared"), written_variables(*known)
    _drop_idle_steps(draft, written)
    roots = set(known.program.roots)
    for node in list(draft.nodes.values()):
        if node.op == "ResourceGather" and node_name(node.input[0]) not in written:
            _gather_from_value(draft, node)
        elif _joins_constant_axes(draft, node) and node.name not in roots:
            _fold(draft, node)
        elif written:
            _read_after_waiting(draft, node, written)
        elif node.op == "Slice":
            _leave_whole_sizes_open(draft, node)
    return draft.finish()


def _drop_idle_steps(draft: Draft, written: set[str]) -> None:
    """Skip copies of handles, and wait for nothing that has no effect.

    An inlined function has both. Its result waits for every read, which would put all the weights
    in the last stage.
    """
    library, handles, effectless = draft.tensors.library, dict[str, str](), set[str]()
    for name, node in draft.nodes.items():
        inputs = [handles.get(s, s) for s in node.input if s[0] != "^" or s[1:] not in effectless]
        if inputs != node.input:
            draft.nodes[name] = altered(node, inputs)
        if node.op == "Identity" and len(inputs) == 1:
            origin = draft.nodes[node_name(inputs[0])]
            if origin.op == "VarHandleOp":
                handles[f"{name}:0"] = inputs[0]
        if node.op in facts.VARIABLES:
            has_effect = name in written
        else:
            has_effect = node.op in _MATTERS or bool(library.called_by(node))
        if not has_effect and effectless.issuperset(map(node_name, inputs)):
            effectless.add(name)


def _joins_constant_axes(draft: Draft, node: tf.NodeDef) -> bool:
    """`tf.tensordot` makes its permutation so, and a transpose is split only by a constant one."""
    if node.op != "ConcatV2" or not draft.tensors.outputs[node.name][0].dtype.is_integer:
        return False
    sources = [draft.nodes[node_name(source)] for source in node.input]
    return all(source.op == "Const" and not source.input for source in sources)


def _fold(draft: Draft, concat: tf.NodeDef) -> None:
    sources = (draft.nodes[node_name(source)] for source in concat.input)
    *pieces, axis = (tf.make_ndarray(source.attr["value"].tensor) for source in sources)
    [result] = draft.tensors.outputs[concat.name]
    draft.nodes[concat.name] = make_const(concat.name, np.concatenate(pieces, axis), result.dtype)


def _leave_whole_sizes_open(draft: Draft, node: tf.NodeDef) -> None:
    """A size of -1 is right for a share too."""
    sizes, shape = draft.nodes[node_name(node.input[2])], draft.tensors.of(node.input[0]).shape
    if sizes.op == "Const" and not sizes.input and shape is not None:
        given = zip(tf.make_ndarray(sizes.attr["value"].tensor).tolist(), shape, strict=True)
        opened = [-1 if size == whole else size for size, whole in given]
        constant = draft.constant(opened, draft.tensors.of(node.input[2]).dtype)
        draft.nodes[node.name] = altered(node, [*node.input[:2], constant, *node.input[3:]])


def _gather_from_value(draft: Draft, node: tf.NodeDef) -> None:
    """An op on a handle could be neither split nor copied."""
    variable = draft.nodes[node_name(node.input[0])]
    if variable.op != "VarHandleOp":
        return
    read, shape = reading(variable), shape_of(tf.TensorShape(variable.attr["shape"].shape))
    [result] = draft.tensors.outputs[node.name]
    table = draft.add(read, [TensorInfo(result.dtype, shape, shape, shape)], None)
    batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
    inputs = [table, node.input[1], draft.constant(batch_dims), *node.input[2:]]
    types = {"Tparams": result.dtype, "Tindices": node.attr["Tindices"], "Taxis": tf.int32}
    draft.nodes[node.name] = make_node(
        node.name, "GatherV2", inputs, batch_dims=batch_dims, **types
    )


def _read_after_waiting(draft: Draft, node: tf.NodeDef, written: set[str]) -> None:
    """Give an op that waits for others its own read of a reference variable.

    The shared read is an alias, through which the op sees a write that it waited for. Across a cut
    it would be a copy, taken too early.
    """
    inputs = list(node.input)
    waits = [source for source in inputs if source.startswith("^")]
    for position, source in enumerate(inputs[: len(inputs) - len(waits)] if waits else ()):
        read = draft.nodes[node_name(source)]
        if read.op == "Identity" and len(read.input) == 1 and node_name(read.input[0]) in written:
            own = altered(read, [*read.input, *waits], draft.name_for("read"))
            inputs[position] = draft.add(own, draft.tensors.outputs[read.name], None)
            draft.nodes[node.name] = altered(node, inputs)
