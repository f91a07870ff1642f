"""Opens a model's plain calls, so that shape inference and analyses see every op."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.functions import Library
from npu_bridge.graph.inlined import InlinedGraph, is_boundary
from npu_bridge.graph.nodes import (
    OWN_MARK,
    altered,
    control_inputs,
    data_inputs,
    is_abridged,
    make_node,
    node_name,
    split_input,
    tensor_name,
)
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.model import Port, StoredModel
from npu_bridge.models.reading import import_graph


def inlined_graph(model: StoredModel) -> InlinedGraph:
    schema = Schema(model.graph)
    inlined = InlinedGraph(Library(schema), schema)
    inlined.extend(op.node_def for op in model.graph.get_operations())
    return inlined


def flattened(model: StoredModel, inlined: InlinedGraph) -> StoredModel:
    """Return the ops that the model needs, for reading only. Loops and branches stay calls.

    An ``IdentityN`` becomes an ``Identity`` for each tensor, so that weights and data stay apart.
    """
    nodes = inlined.nodes | {
        name: call.node
        for name, call in inlined.calls.items()
        if call.is_loop or call.node.op in facts.BRANCHING_CALLS
    }
    fed = {port.tensor for port in model.inputs}
    whole = {
        call.prefix(part) + node.name: node
        for call in inlined.calls.values()
        for part, body in call.bodies.items()
        if any(map(is_abridged, body.nodes))
        for node in inlined.library.definition(body.name).node_def
    }

    def renamed(source: str) -> str:
        name, index = split_input(source)
        is_split = index is not None and nodes[name].op == "IdentityN"
        return f"{name}{OWN_MARK}{index}:0" if is_split else source

    def rewritten(node: tf.NodeDef) -> Iterator[tf.NodeDef]:
        if node.op == "IdentityN":
            sources = data_inputs(node)
            waits = [f"^{node_name(renamed(s))}" for s in sources if tensor_name(s) not in fed]
            yield make_node(node.name, "NoOp", dict.fromkeys(waits + control_inputs(node)))
            for index, dtype in enumerate(node.attr["T"].list.type):
                name, inputs = f"{node.name}{OWN_MARK}{index}", [sources[index], f"^{node.name}"]
                yield make_node(name, "Identity", map(renamed, inputs), T=tf.as_dtype(dtype))
        elif node.op == "Merge" and is_boundary(node):  # The result of a plain call.
            yield make_node(node.name, "Identity", map(renamed, node.input), T=node.attr["T"])
        else:
            original = whole[node.name] if is_abridged(node) else node
            copied = altered(original, map(renamed, node.input), node.name)
            copied.attr.pop("_class", None)  # It may name a node that is left out.
            yield copied

    def moved(ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(dataclasses.replace(port, tensor=renamed(port.tensor)) for port in ports)

    needed = needed_by(nodes, [port.tensor for port in (*model.inputs, *model.outputs)])
    opened = [new for name in inlined.in_order(needed) for new in rewritten(nodes[name])]
    graph = import_graph(inlined.library.graph_def(opened), "The model")
    inputs, outputs = moved(model.inputs), moved(model.outputs)
    flat = dataclasses.replace(model, graph=graph, inputs=inputs, outputs=outputs, setup=())
    for port, tensor in zip(model.tensors()[0], flat.tensors()[0], strict=True):
        tensor.set_shape(port.shape)
    return flat


def needed_ops(model: StoredModel) -> list[tf.Operation]:
    """Return the ops that must run, in the graph's order, which has inputs first but in loops."""
    inputs, outputs = model.tensors()
    fed = {x.name for x in inputs}

    def producers(tensors: Iterable[tf.Tensor]) -> list[tf.Operation]:
        return [tensor.op for tensor in tensors if tensor.name not in fed]

    needed = reachable(producers(outputs), lambda op: producers(op.inputs) + op.control_inputs)
    return [op for op in model.graph.get_operations() if op in needed]


def origin(tensor: tf.Tensor) -> tf.Tensor:
    """Return the tensor that a chain of ``Identity`` ops passes on."""
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor
