"""Readies a program to be planned: its shapes, and two rewrites that change no result."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.models.model import shape_of
from npu_bridge.engine.models.weights import reading
from npu_bridge.engine.nodes import make_node, node_name
from npu_bridge.ge.planning.draft import Draft, Known
from npu_bridge.ge.program import Program, altered
from npu_bridge.ge.structure import Structure
from npu_bridge.ge.tensors import TensorInfo, Tensors, infer_tensors, shapes_given

_PRIMES = (127, 131, 137, 139, 149, 151, 157, 163, 167, 173, 179, 181, 191, 193, 197, 199)


def prepare(program: Program, batch_size: int, *, probes: bool) -> Known:
    """Only tensor and data parallelism need the `probes`."""
    tensors = infer_tensors(program)
    planned = shapes_given(program, batch_size, None)
    probed = shapes_given(program, *_strange_primes(tensors)) if probes else None
    outputs = {
        name: [
            info._replace(
                planned=planned[name][index] if planned else info.shape,
                probed=probed[name][index] if probed else info.shape,
            )
            for index, info in enumerate(infos)
        ]
        for name, infos in tensors.outputs.items()
    }
    known = Known(program, Tensors(tensors.schema, outputs))
    draft, written = Draft(known, "prepared"), Structure(*known).written
    for node in program.nodes.values():
        if node.op == "ResourceGather" and node_name(node.input[0]) not in written:
            _gather_from_value(draft, node)
        elif written:
            _read_after_waiting(draft, node, written)
    return draft.finish()


def _strange_primes(tensors: Tensors) -> tuple[int, int]:
    """Two that divide no size in the graph, if there are such."""
    sizes = {n for infos in tensors.outputs.values() for i in infos for n in i.shape or () if n}
    first, second, *_ = sorted(_PRIMES, key=lambda prime: any(n % prime == 0 for n in sizes))
    return first, second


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
