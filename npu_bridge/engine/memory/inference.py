"""Works out the shapes that a graph leaves open, from the shapes of one run's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.engine.planning.signature import Signature
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph, caller_of, is_boundary
from npu_bridge.graph.nodes import Nodes, data_inputs, make_node, tensor_name
from npu_bridge.graph.shapes import ShapeError, infer_shapes
from npu_bridge.graph.walks import needed_by

#: Shapes by the name of their tensor.
Shapes = Mapping[str, Sequence[int]]


def infer_run_shapes(
    inlined: InlinedGraph, signature: Signature, given: Shapes
) -> dict[str, tf.TensorShape]:
    """Return the shape of each tensor of a run, as far as it follows from those `given`."""
    # A call stays closed here, since a loop's results need not have the shapes of its inputs.
    closed = {name: inlined.original(name) for name in inlined.nodes if not caller_of(name)}
    return _inferred(inlined, closed, signature, given)


def infer_element_counts(subgraph: RunSubgraph, given: Shapes) -> dict[str, int]:
    """Count the elements of each tensor whose shape follows from those `given`.

    With none given, only the insides of functions are inferred: the graph has the other shapes. A
    loop's body has the shapes of its first iteration.
    """
    inlined, signature = subgraph.device_graph.inlined, subgraph.signature
    if not given:
        calls = [
            inlined.calls[n].node for n in subgraph.ops if n in inlined.calls and not caller_of(n)
        ]
        if not calls:
            return {}
        signature = signature._replace(fetches=(), targets=tuple(call.name for call in calls))
        given = _known_inputs(calls, inlined)
    ends = [
        name
        for name, node in subgraph.ops.items()
        if is_boundary(node) and node.op in facts.BACK_EDGES
    ]
    signature = signature.plus(targets=ends)
    opened = {name: _without_back_edge(node) for name, node in subgraph.ops.items()}
    shapes = _inferred(inlined, opened, signature, given)
    return {
        name: shape.num_elements() for name, shape in shapes.items() if shape.is_fully_defined()
    }


def _known_inputs(calls: list[tf.NodeDef], inlined: InlinedGraph) -> Shapes:
    """Return the shapes of the calls' floating-point inputs.

    Handles and integers are left out, since inference needs their variables and their values.
    """
    sources = {tensor_name(source) for call in calls for source in data_inputs(call)}
    tensors = map(inlined.schema.graph.get_tensor_by_name, sources)
    return {t.name: t.shape for t in tensors if t.dtype.is_floating and t.shape.is_fully_defined()}


def _without_back_edge(node: tf.NodeDef) -> tf.NodeDef:
    if is_boundary(node) and node.op in facts.MERGES and node.input[-1] == f"{node.name}/next":
        return make_node(node.name, "Identity", node.input[:1], T=node.attr["T"])
    return node


def _inferred(
    inlined: InlinedGraph, nodes: Nodes, signature: Signature, given: Shapes
) -> dict[str, tf.TensorShape]:
    """Infer the shapes of a run's `nodes`, or none if they conflict: the run will report that."""
    specs = {}
    for name in (*signature.supplied, *given):
        tensor = inlined.schema.graph.get_tensor_by_name(name)
        specs[name] = tf.TensorSpec(given.get(name, tensor.shape), tensor.dtype.base_dtype)
    needed = [nodes[name] for name in needed_by(nodes, signature.roots, specs)]
    try:
        tensors = infer_shapes(inlined.library.graph_def(needed), specs)
    except ShapeError:
        return {}
    return {name: tensor.shape for name, tensor in tensors.items()}
