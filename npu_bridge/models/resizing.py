"""Gives a model's inputs other shapes than those that its graph declares."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.graph.nodes import node_name
from npu_bridge.models.model import ModelError, Port, StoredModel, shape_of
from npu_bridge.models.om.recipe import OPEN
from npu_bridge.models.reading import import_graph


def resized(model: StoredModel, shapes: Sequence[Sequence[int]]) -> StoredModel:
    """Return `model` with inputs of `shapes`, and outputs of the shapes that follow.

    Raises:
        ModelError: The model is converted, or its graph cannot take them.
    """
    if model.is_converted:
        fixed = [[OPEN if n is None else n for n in port.shape or ()] for port in model.inputs]
        raise ModelError(
            must_be("The shapes of a converted model", f"like {', '.join(map(str, fixed))}", shapes)
        )
    graph_def = model.graph.as_graph_def()
    given = {node_name(port.tensor): dims for port, dims in zip(model.inputs, shapes, strict=True)}
    for node in graph_def.node:
        node.attr.pop("_output_shapes", None)
        if node.op == "Placeholder" and node.name in given:
            sizes = [None if size == OPEN else size for size in given[node.name]]
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(sizes).as_proto())
    for function in graph_def.library.function:
        function.attr.pop("_input_shapes", None)
        for holder in (*function.arg_attr.values(), *function.node_def):
            holder.attr.pop("_output_shapes", None)
    graph = import_graph(graph_def, f"The model {show(model.name)}, with inputs of {show(shapes)},")

    def reshaped(port: Port) -> Port:
        return dataclasses.replace(
            port, shape=shape_of(graph.get_tensor_by_name(port.tensor).shape)
        )

    inputs, outputs = tuple(map(reshaped, model.inputs)), tuple(map(reshaped, model.outputs))
    return dataclasses.replace(model, graph=graph, inputs=inputs, outputs=outputs)
