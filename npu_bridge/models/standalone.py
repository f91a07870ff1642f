"""Makes of a model a frozen graph that another runtime may run, if its ops cannot raise.

Whether such a graph runs depends only on the shapes of its inputs. It lacks the model's checks of
shapes and constants, so it stands in only for shapes that TensorFlow has accepted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import altered, make_const, make_node, make_placeholder
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.bounds import NotCoveredError, watched_tensors
from npu_bridge.models.flat import needed_ops, origin
from npu_bridge.models.model import StoredModel
from npu_bridge.models.reading import import_graph
from npu_bridge.models.weights import reading

_MANY_PRODUCTS, _MANY_USES, _MANY_WEIGHTS = 2**26, 32, 2**22


class Standalone(NamedTuple):
    """A graph, and the names of its placeholders and of the nodes that nothing reads."""

    graph: tf.GraphDef
    inputs: list[str]
    outputs: list[str]
    #: Further outputs. See `npu_bridge.models.bounds`.
    watched: list[str]
    #: Whether a row alone is as fast as in a batch, since it uses each weight many times.
    has_large_rows: bool
    #: Whether one row has enough products, or weights to read, to keep several threads busy.
    is_slow: bool


def standalone(model: StoredModel, flat: StoredModel) -> Standalone:
    """Freeze `model`, whose flattened form is `flat`, or raise a `NotCoveredError`."""
    inputs, outputs = flat.tensors()
    ops = needed_ops(flat)
    fed = {x.name for x in inputs}
    # Values depend on the inputs' values. What else varies depends on their shapes.
    values, varying, on_values = set(fed), set(fed), []
    for op in ops:
        taken = {x.name for x in op.inputs}
        if taken & varying:
            varying.update(y.name for y in op.outputs)
        if taken & values and op.type != "Shape":
            values.update(y.name for y in op.outputs)
            on_values.append(op)
    taken_values = [x for op in on_values for x in op.inputs if x.name in values]
    for x in (*inputs, *outputs, *taken_values):
        if x.dtype != tf.float32 or x.shape.rank is None or x.name not in values:
            raise NotCoveredError(f"{x.name} is no float32 of known rank that the inputs give")

    ops = [op for op in ops if any(x.name in varying for x in op.inputs)]
    fixed = {x.name: x for op in ops for x in op.inputs if x.name not in varying}
    constants = _evaluated(list(fixed.values()), model) if fixed else {}
    watched = watched_tensors(inputs, on_values, constants)

    # Plain names, since another runtime may read a meaning into some.
    names = {x.name: f"x{index}" for index, x in enumerate(inputs)}
    nodes = [make_placeholder(names[x.name], x.dtype, x.shape) for x in inputs]
    for name, value in constants.items():
        names[name] = f"c{len(names)}"
        nodes.append(make_const(names[name], value, fixed[name].dtype.base_dtype))
    for op in ops:
        attrs = {key: value for key, value in op.node_def.attr.items() if key[0] != "_"}
        nodes.append(
            make_node(f"n{len(nodes)}", op.type, (names[x.name] for x in op.inputs), **attrs)
        )
        for y in op.outputs:
            names.setdefault(y.name, f"{nodes[-1].name}:{y.value_index}")
    results = [f"y{index}" for index in range(len(outputs) + len(watched))]
    for result, name in zip(results, [*(y.name for y in outputs), *watched], strict=True):
        nodes.append(make_node(result, "Identity", [names[name]], T=tf.float32))
    arguments = [names[x.name] for x in inputs]
    needed = needed_by({node.name: node for node in nodes}, results)
    graph = tf.GraphDef(node=[node for node in nodes if node.name in needed])
    weights = sum(value.size for value in constants.values())
    products = sum(map(_products_in_a_row, on_values))
    is_slow = products >= _MANY_PRODUCTS or weights >= _MANY_WEIGHTS
    is_large = products >= max(_MANY_PRODUCTS, _MANY_USES * weights)
    is_large &= all(x.shape[1:].is_fully_defined() for x in inputs)
    count = len(outputs)
    return Standalone(graph, arguments, results[:count], results[count:], is_large, is_slow)


def _products_in_a_row(op: tf.Operation) -> int:
    if op.type != "Conv2D":
        return 0
    results, taps = op.outputs[0].shape[1:], op.inputs[1].shape[:3]
    return (results.num_elements() or 0) * (taps.num_elements() or 0)


def _evaluated(tensors: Sequence[tf.Tensor], model: StoredModel) -> dict[str, NDArray[Any]]:
    """Compute tensors that depend on no input."""
    variables: dict[str, str] = {}
    nodes: dict[str, tf.NodeDef] = {}
    for op in reachable([x.op for x in tensors], lambda op: [x.op for x in op.inputs]):
        nodes[op.name] = altered(op.node_def, [x.name for x in op.inputs])
        if op.type == "ReadVariableOp":
            variables[op.outputs[0].name] = origin(op.inputs[0]).op.name
        elif op.type in facts.VARIABLES and op.type != "VarHandleOp":
            variables[op.outputs[0].name] = op.name
    stored = _stored_values(model, set(variables.values()))
    with _host_session(tf.GraphDef(node=nodes.values())) as session:
        feeds = {tensor: stored[variable] for tensor, variable in variables.items()}
        values = session.run({x.name: x.name for x in tensors}, feeds)
    return {name: np.asarray(value) for name, value in values.items()}


def _stored_values(model: StoredModel, variables: set[str]) -> dict[str, NDArray[Any]]:
    """Load the variables on the host. To read them from the device would take its memory."""
    reads = {name: reading(model.graph.get_operation_by_name(name).node_def) for name in variables}
    graph = model.graph.as_graph_def()
    graph.node.extend(reads.values())
    with _host_session(graph) as session:
        for run in model.setup:
            session.run(run.target, {name: read() for name, read in run.feeds.items()})
        return session.run({name: f"{read.name}:0" for name, read in reads.items()})


def _host_session(graph: tf.GraphDef) -> tf.Session:
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # Each op runs once.
    return tf.Session(graph=import_graph(graph, "The model"), config=config)
