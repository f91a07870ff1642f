"""Makes a `Program`, and the values of its variables, from a graph or a stored model."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import must_be, suggestion
from npu_bridge.compat.tf1.internals import inline_calls
from npu_bridge.ge import tables
from npu_bridge.ge.program import Input, Program, in_working_order
from npu_bridge.ge.variables import variable_name
from npu_bridge.graph import facts
from npu_bridge.graph.functions import Library
from npu_bridge.graph.nodes import (
    altered,
    make_node,
    make_placeholder,
    node_name,
    tensor_name,
    type_list,
)
from npu_bridge.graph.schema import Schema
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, Port, StoredModel
from npu_bridge.models.ports import Names, find_ports
from npu_bridge.models.reading import import_graph, read_model
from npu_bridge.models.weights import lift_weights, reading
from npu_bridge.options import Options

#: What these say of the whole graph would be wrong of a part.
_DROPPED_ATTRS = ("_class", "_output_shapes")


class Source(NamedTuple):
    program: Program
    #: By the names of the variables.
    values: dict[str, NDArray[Any]]


def from_graph(graph: tf.GraphDef | tf.Graph, inputs: Names, outputs: Names) -> Source:
    if isinstance(graph, tf.Graph):  # Node by node, since it may be past a GraphDef's 2 GiB.
        given = [op.node_def for op in graph.get_operations()]
        header = tf.GraphDef(versions=graph.graph_def_versions)
        library = Library(Schema(graph))
        header.library.function.extend(map(library.definition, library))
    else:
        given, header = graph.node, tf.GraphDef(library=graph.library, versions=graph.versions)
    lifted, values = lift_weights(given)
    nodes = {node.name: node for node in lifted}
    handles = [nodes.get(node_name(name)) for name in outputs or () if not name.startswith("^")]
    reads = {node.name: reading(node) for node in handles if node and node.op == "VarHandleOp"}
    nodes |= {read.name: read for read in reads.values()}

    whole = tf.GraphDef(node=[*lifted, *reads.values()])
    whole.MergeFrom(header)
    imported = import_graph(whole, "graph_def")
    targets = [name.lstrip("^") for name in outputs or () if _is_target(imported, name)]
    if unknown := [name for name in targets if name not in nodes]:
        message = must_be("outputs", "names of the graph's tensors or ops", unknown[0])
        raise ValueError(f"{message}.{suggestion(unknown[0], nodes)}")
    if outputs is not None:
        tensors = (name for name in outputs if not _is_target(imported, name))
        outputs = [reads[node_name(n)].name if node_name(n) in reads else n for n in tensors]
    arguments, results = find_ports(imported, nodes, inputs, outputs, targets=targets)
    if not (results or targets):
        raise ValueError("The graph has no outputs. Name at least one tensor or op.")
    tables.fill_before_use(nodes)
    program = _program(nodes.values(), header, arguments, results, targets)
    return Source(program, {name: values[name]() for name in values if name in program.nodes})


def from_path(path: Any, inputs: Names, outputs: Names, signature: str | None) -> Source:
    """Read a stored model. It is restored on the host, since it may fit no device."""
    model = read_model(path, inputs=inputs, outputs=outputs, signature=signature)
    if model.is_converted:
        raise ModelError("A converted model cannot be sharded. Use its frozen graph.")
    whole = model.graph.as_graph_def()
    header = tf.GraphDef(library=whole.library, versions=whole.versions)
    program = _program(whole.node, header, model.inputs, model.outputs, ())
    variables = [node for node in program.nodes.values() if node.op in facts.VARIABLES]
    lookups = [node for node in program.nodes.values() if node.op == tables.HASH_TABLE]
    state = iter(_read_state(model, [*map(reading, variables), *map(tables.export, lookups)]))
    values = {variable_name(variable): next(state) for variable in variables}

    nodes = dict(program.nodes)
    for table in lookups:
        nodes |= {node.name: node for node in tables.filling(table, next(state), next(state))}
    tables.fill_before_use(nodes)
    lifted, constants = lift_weights(list(nodes.values()))
    program = _program(lifted, program.header, program.ports(), model.outputs, ())
    return Source(program, values | {name: read() for name, read in constants.items()})


def _is_target(graph: tf.Graph, name: str) -> bool:
    try:
        return name.startswith("^") or not graph.get_operation_by_name(name).outputs
    except (KeyError, ValueError):
        return False


def _program(
    given: Iterable[tf.NodeDef],
    header: tf.GraphDef,
    arguments: Sequence[Port],
    results: Sequence[Port],
    targets: Sequence[str],
) -> Program:
    nodes = {node.name: node for node in given}
    inputs, fed = [], {}
    for port in arguments:
        name = node_name(port.tensor)
        if nodes[name].op != "Placeholder":
            name = port.tensor.replace(":", "/npu_input_")
        nodes[name] = make_placeholder(name, tf.as_dtype(port.dtype), port.shape)
        inputs.append(Input(port.name, name))
        fed[port.tensor] = f"{name}:0"

    outputs = tuple(fed.get(port.tensor, port.tensor) for port in results)
    program = Program({}, header, tuple(inputs), outputs, tuple(targets))
    nodes = in_working_order(_plain(nodes.values(), fed), program.roots)
    functions = {function.signature.name for function in header.library.function}
    if any(node.op in facts.PLAIN_CALLS or node.op in functions for node in nodes.values()):
        flat = inline_calls(program.graph_def(nodes.values()), program.roots)
        flat_nodes = _plain(flat.node, {}) | {name: nodes[name] for _, name, _ in inputs}
        nodes = in_working_order(flat_nodes, program.roots)
        header = tf.GraphDef(library=flat.library, versions=flat.versions)
    return _with_computed_outputs(dataclasses.replace(program, nodes=nodes, header=header))


def _with_computed_outputs(program: Program) -> Program:
    """Add an op behind each output that is an input, constant or variable, to give it a shard."""
    nodes, outputs = dict(program.nodes), []
    for tensor in program.outputs:
        node = origin = nodes[node_name(tensor)]
        while origin.op in ("Identity", "ReadVariableOp"):
            origin = nodes[node_name(origin.input[0])]
        if origin.op in facts.VARIABLES or origin.op in ("Const", "Placeholder"):
            types = type_list([node.attr["T" if node.op == "Identity" else "dtype"].type])
            name = f"{node.name}/npu_output"
            nodes[name], tensor = make_node(name, "IdentityN", [tensor], T=types), f"{name}:0"
        outputs.append(tensor)
    return dataclasses.replace(program, nodes=nodes, outputs=tuple(outputs))


def _plain(nodes: Iterable[tf.NodeDef], fed: dict[str, str]) -> dict[str, tf.NodeDef]:
    copies = {}
    for node in nodes:
        sources = (source if source[0] == "^" else tensor_name(source) for source in node.input)
        copy = copies[node.name] = altered(node, (fed.get(source, source) for source in sources))
        copy.device = ""
        for attr in _DROPPED_ATTRS:
            copy.attr.pop(attr, None)
    return copies


def _read_state(model: StoredModel, readers: list[tf.NodeDef]) -> list[NDArray[Any]]:
    """Run the model for the outputs of `readers`, whose inputs are nodes of the model's graph."""
    if not readers:
        return []
    ports = []
    with model.graph.as_default() as graph:
        for reader in readers:
            state = graph.get_operation_by_name(reader.input[0]).outputs
            op = graph.create_op(reader.op, state, name=reader.name, attrs=dict(reader.attr))
            ports += [
                Port(t.name, t.name, np.dtype(t.dtype.as_numpy_dtype), None) for t in op.outputs
            ]
    reader_model = dataclasses.replace(model, inputs=(), outputs=tuple(ports))
    with closing(LoadedModel(reader_model, Options(), device=runtime.host_device())) as loaded:
        return loaded.run(())
