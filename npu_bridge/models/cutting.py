"""Cuts a frozen graph at the tensors that become its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import must_be, show
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import (
    Nodes,
    altered,
    data_inputs,
    make_placeholder,
    node_name,
    tensor_name,
)
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.walks import needed_by
from npu_bridge.models import tables
from npu_bridge.models.model import ModelError
from npu_bridge.models.om.recipe import OPEN
from npu_bridge.models.ports import STANDS_FOR_TAG
from npu_bridge.ops import native

#: In a graph of an earlier version, or of none, TensorFlow reads a scalar shape as an unknown one.
_FIRST_WITH_SCALARS = 22


def schema_of(frozen: tf.GraphDef) -> Schema:
    """Return the definitions of the ops that `frozen` may hold, without importing it."""
    native.available()  # Registers this package's ops.
    schema = Schema(tf.Graph())
    for function in frozen.library.function:
        schema.declare(function.signature)
    return schema


def cut(
    frozen: tf.GraphDef, outputs: Sequence[str], shapes: Mapping[str, Sequence[int]]
) -> tf.GraphDef:
    """Keep what `outputs` need, with a placeholder for each tensor that `shapes` names."""
    nodes, schema = {node.name: node for node in frozen.node}, schema_of(frozen)
    version, stand_ins = frozen.versions.producer, {}
    for name, dims in shapes.items():
        tensor = tensor_name(name)
        is_scalar = list(dims) == [1] and _is_scalar(nodes[node_name(name)], version)
        sizes = [] if is_scalar else [None if size == OPEN else size for size in dims]
        label, dtype = tensor.replace(":", "/npu_input_"), _type_of(tensor, nodes, schema)
        stand_ins[tensor] = make_placeholder(label, dtype, sizes)

    # An op that gives nothing but inputs is dropped, and its first output takes over its name.
    needed = _needed(_rewired(nodes, stand_ins), outputs, stand_ins)
    for tensor, stand_in in stand_ins.items():
        if tensor.endswith(":0") and node_name(tensor) not in needed:
            stand_in.name = node_name(tensor)
        else:
            stand_in.attr[STANDS_FOR_TAG].s = tensor.encode()

    rewired = _rewired(nodes, stand_ins)
    needed = _needed(rewired, outputs, stand_ins)
    graph = tf.GraphDef(versions=frozen.versions, library=frozen.library)
    graph.node.extend(node for name, node in rewired.items() if name in needed)
    given = {stand_in.name for stand_in in stand_ins.values()}
    for node in graph.node:
        node.device = ""
        for stale in ("_output_shapes", "_class"):
            node.attr.pop(stale, None)
    if version < _FIRST_WITH_SCALARS:
        _declare_scalars(graph, given, schema)
    return graph


def _rewired(nodes: Nodes, stand_ins: Nodes) -> dict[str, tf.NodeDef]:
    """Return the nodes, with the placeholders in place of the tensors that they stand for."""
    sources = {tensor: node.name for tensor, node in stand_ins.items()}
    sources |= {f"^{node_name(tensor)}": f"^{node.name}" for tensor, node in stand_ins.items()}
    rewired = {}
    for name, node in nodes.items():
        inputs = [sources.get(s if s.startswith("^") else tensor_name(s), s) for s in node.input]
        rewired[name] = node if inputs == list(node.input) else altered(node, inputs)
    return rewired | {node.name: node for node in stand_ins.values()}


def _needed(nodes: Nodes, outputs: Sequence[str], stand_ins: Nodes) -> set[str]:
    roots = [name for name in outputs if tensor_name(name) not in stand_ins]
    roots += [node.name for node in stand_ins.values()]
    return needed_by(nodes, [*roots, *tables.initializers(nodes, needed_by(nodes, roots))])


def _type_of(tensor: str, nodes: Nodes, schema: Schema) -> tf.DType:
    """Return a tensor's type. If its op is unknown here, an op that reads it tells the type."""
    name, _, index = tensor.partition(":")
    if _is_known(node := nodes[name], schema):
        types = dict(enumerate(schema.output_types(node)))
        if not index.isdecimal() or int(index) not in types:
            rule = f"an output of its op, of which {show(name)} has {len(types)}"
            raise ModelError(must_be("Each name in --input_shape", rule, tensor))
        found = types[int(index)]
    else:
        found = next(_types_read(tensor, nodes, schema), 0)
    if not found or not tf.as_dtype(found).is_numpy_compatible:
        cause = "it is a handle, not an array" if found else "the graph does not tell its type"
        raise ModelError(f"{show(tensor)}, of a {node.op}, cannot be an input: {cause}.")
    return tf.as_dtype(found).base_dtype


def _types_read(tensor: str, nodes: Nodes, schema: Schema) -> Iterator[int]:
    for node in nodes.values():
        sources = list(map(tensor_name, data_inputs(node)))
        if tensor in sources and _is_known(node, schema):
            types = zip(sources, schema.input_types(node), strict=False)
            yield from (dtype for source, dtype in types if source == tensor)


def _is_known(node: tf.NodeDef, schema: Schema) -> bool:
    try:
        schema.op_def(node.op)
    except RuntimeError:
        return False
    return True


def _has_no_dimensions(node: tf.NodeDef) -> bool:
    return "shape" in node.attr and tf.TensorShape(node.attr["shape"].shape).rank == 0


def _is_scalar(node: tf.NodeDef, version: int) -> bool:
    """Whether `node` declares a scalar. Version 0 is what TensorFlow 1's freezing leaves."""
    is_ambiguous = node.op == "Placeholder" and 0 < version < _FIRST_WITH_SCALARS
    return node.op in facts.PLACEHOLDERS and _has_no_dimensions(node) and not is_ambiguous


def _declare_scalars(graph: tf.GraphDef, given: set[str], schema: Schema) -> None:
    """Make the scalar inputs of an old graph read as scalars. The shapes of `given` are certain."""
    version = graph.versions.producer
    for node in graph.node:
        if node.op != "Placeholder" or not _has_no_dimensions(node):
            continue
        if node.name in given or _is_scalar(node, version):
            node.attr["_output_shapes"].list.shape.add()  # This holds in every version.
            if node.name not in given:
                log.warn(
                    f"The input {show(node.name)} is taken for a scalar, though in a graph without "
                    "a version its shape may be unknown. If so, give it in --input_shape."
                )
        else:
            node.attr["shape"].shape.unknown_rank = True
    # Shapes are inferred again for each gear, from copies of the graph that lack the attribute.
    known = (node.op for node in graph.node if _is_known(node, schema))
    retired = {schema.op_def(op).deprecation.version for op in known} - {0}
    if all(since > _FIRST_WITH_SCALARS for since in retired):
        graph.versions.producer = _FIRST_WITH_SCALARS
