"""Finds a model's inputs and outputs, or looks up those that the user names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name, tensor_name
from npu_bridge.graph.outputs import default_outputs
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.model import ModelError, Port, shape_of

Names = Sequence[str] | None
#: A signature's tensors, by their keys.
Declared = Mapping[str, str]

_INPUTS = facts.Ops("Placeholder")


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
        ops = map(graph.get_operation_by_name, default_outputs(nodes))
        outputs = [op.name for op in ops if op.outputs and op.outputs[0].dtype.is_numpy_compatible]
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


def _named(
    graph: tf.Graph, nodes: Nodes, argument: str, names: Sequence[str], declared: Declared
) -> tuple[Port, ...]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(must_be(argument, "a list of names", names))
    ports = []
    for name in names:
        try:
            tensor = graph.get_tensor_by_name(tensor_name(declared.get(name, name)))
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
