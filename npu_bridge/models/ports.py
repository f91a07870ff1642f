"""Finds a model's inputs and outputs, or looks up those that the user names."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.graph import facts, imported
from npu_bridge.graph.nodes import Nodes, node_name, tensor_name
from npu_bridge.graph.outputs import default_outputs
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.model import ModelError, Port, shape_of

Names = Sequence[str] | None
#: A signature's tensors, by their keys.
Declared = Mapping[str, str]

#: On a placeholder: the tensor of the source graph that it replaces, and by which it is found.
STANDS_FOR_TAG = "_npu_stands_for"

_INPUTS = facts.Ops("Placeholder")
#: Their further outputs serve only gradients and control flow.
_ONE_RESULT = facts.MERGES | facts.Ops("""
    FusedBatchNorm SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits
""")


def default_results(nodes: Nodes, schema: Schema, ignored: Container[str] = ()) -> list[str]:
    """Return each array that an op gives which nothing reads. Ops of `ignored` types give none."""
    names = []
    for name in default_outputs(nodes, ignored):
        try:
            types = schema.output_types(nodes[name])
        except (RuntimeError, AttributeError):  # Importing the op says what is wrong.
            names.append(name)
            continue
        names += [
            f"{name}:{index}".removesuffix(":0")
            for index, dtype in enumerate(types[:1] if nodes[name].op in _ONE_RESULT else types)
            if not dtype or tf.as_dtype(dtype).is_numpy_compatible
        ]
    return names


def find_ports(
    graph: tf.Graph,
    nodes: Nodes,
    inputs: Names,
    outputs: Names,
    declared: tuple[Declared, Declared] | None = None,
    targets: Sequence[str] = (),
) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """Return the inputs and outputs: those named, else the signature's, else the graph's ends."""
    declared_inputs, declared_outputs = declared or ({}, {})
    if outputs is None and declared:
        outputs = sorted(declared_outputs)
    elif outputs is None:
        outputs = default_results(nodes, Schema(graph))
    results = _named(graph, nodes, "outputs", outputs, declared_outputs)

    def unfed(fed: Sequence[Port]) -> list[str]:
        roots = [*(port.tensor for port in results), *(f"^{target}" for target in targets)]
        given = {port.tensor for port in fed}
        # A control dependency on a placeholder is met by feeding it.
        needed = needed_by(nodes, roots, given) - set(map(node_name, given))
        return [name for name, node in nodes.items() if name in needed and node.op in _INPUTS]

    if inputs is None:
        inputs = sorted(declared_inputs) if declared else unfed([])
    arguments = _named(graph, nodes, "inputs", inputs, declared_inputs)
    if missing := unfed(arguments):
        raise ModelError(
            f"inputs must hold every placeholder that the outputs need, and lacks {show(missing)}. "
            f"Received: {show(inputs)}"
        )
    return arguments, results


def onnx_ports(
    graph: tf.Graph, nodes: Nodes, inputs: Names, outputs: Names, ends: imported.Ends
) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """Return the inputs and outputs of an imported model: those named, or else all in order."""
    takes, gives = ({n: e.tensor for e in side for n in (e.name, e.card_name)} for side in ends)
    names = (
        given or [end.name for end in side]
        for given, side in zip((inputs, outputs), ends, strict=True)
    )
    arguments, results = find_ports(graph, nodes, next(names), next(names), (takes, gives))
    card_names = {end.name: end.card_name for end in ends.outputs}
    named = (dataclasses.replace(p, card_name=card_names.get(p.name, p.name)) for p in results)
    return arguments, tuple(named)


def _named(
    graph: tf.Graph, nodes: Nodes, argument: str, names: Sequence[str], declared: Declared
) -> tuple[Port, ...]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(must_be(argument, "a list of names", names))
    stand_ins = {
        node.attr[STANDS_FOR_TAG].s.decode(): f"{node.name}:0"
        for node in nodes.values()
        if STANDS_FOR_TAG in node.attr
    }
    ports = []
    for name in names:
        wanted = tensor_name(declared.get(name, name))
        try:
            tensor = graph.get_tensor_by_name(stand_ins.get(wanted, wanted))
        except (KeyError, ValueError):
            message = must_be(argument, "names of the model's tensors", name)
            raise ModelError(f"{message}.{suggestion(name, [*declared, *nodes])}") from None
        if not tensor.dtype.is_numpy_compatible or not graph.is_fetchable(tensor):
            rule = "plain tensors, outside every loop and cond"
            raise ModelError(must_be(argument, rule, name))
        dtype = np.dtype(tensor.dtype.as_numpy_dtype)
        ports.append(Port(name, tensor.name, dtype, shape_of(tensor.shape)))
    if argument == "inputs" and len({port.tensor for port in ports}) < len(ports):
        raise ModelError(must_be(argument, "distinct tensors", names))
    return tuple(ports)
