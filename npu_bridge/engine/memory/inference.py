"""Works out the shapes that a graph leaves open, from the shapes of one run's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.engine.planning.signature import Signature
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph, caller_of, is_boundary
from npu_bridge.graph.nodes import (
    Nodes,
    altered,
    data_inputs,
    make_node,
    make_placeholder,
    tensor_name,
)
from npu_bridge.graph.walks import needed_by

#: Shapes by the name of their tensor.
Shapes = Mapping[str, Sequence[int]]


def infer_shapes(
    inlined: InlinedGraph, signature: Signature, given: Shapes
) -> dict[str, tf.TensorShape]:
    """The shape of each tensor of a run, as far as it follows from those `given`."""
    # A call stays closed here, since a loop's results need not have the shapes of its inputs.
    closed = {name: inlined.original(name) for name in inlined.nodes if not caller_of(name)}
    return _inferred(inlined, closed, signature, given)


def infer_element_counts(subgraph: RunSubgraph, given: Shapes) -> dict[str, int]:
    """The number of elements in each tensor whose shape follows from those `given`.

    With none given, only the insides of functions are inferred: the graph has the other shapes. A
    loop's body has the shapes of its first iteration.
    """
    inlined, signature = subgraph.mirror.inlined, subgraph.signature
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
    """Inference must still see a handle's variable, and the values of which shapes are made."""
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
    """TensorFlow infers them, in a copy of the run's nodes that starts from fixed placeholders."""
    users_graph = inlined.schema.graph
    stand_ins = {name: name.replace(":", "/_npu_given_") for name in (*signature.supplied, *given)}
    copies = []
    for name, stand_in in stand_ins.items():
        tensor = users_graph.get_tensor_by_name(name)
        shape = given.get(name, tensor.shape)
        copies.append(make_placeholder(stand_in, tensor.dtype.base_dtype, shape))

    for name in needed_by(nodes, signature.roots, stand_ins):
        node = altered(nodes[name], (stand_ins.get(tensor_name(s), s) for s in nodes[name].input))
        node.attr.pop("_class", None)  # It may name a node that is left out.
        copies.append(node)

    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(inlined.library.graph_def(copies), name="")
        except ValueError:  # The shapes contradict each other, which the run itself will report.
            return {}
    shapes = {tensor.name: tensor.shape for op in graph.get_operations() for tensor in op.outputs}
    return shapes | {name: shapes[f"{stand_in}:0"] for name, stand_in in stand_ins.items()}
