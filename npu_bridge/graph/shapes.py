"""Infers the shapes of a graph's tensors, once the shapes of some are given."""

from __future__ import annotations

from collections.abc import Mapping

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import brief
from npu_bridge.graph.nodes import make_placeholder, tensor_name


class ShapeError(ValueError):
    """The graph does not work with the shapes given."""


def infer_shapes(
    graph_def: tf.GraphDef, given: Mapping[str, tf.TensorSpec]
) -> dict[str, tf.Tensor]:
    """Import `graph_def` with a placeholder for each tensor `given`, and return all its tensors.

    They go by their original names, with the shapes that TensorFlow has inferred. The producers of
    those given may be absent. `graph_def` is changed in place, since it may be large.
    """
    placeholders = {name: name.replace(":", "/_npu_given_") for name in given}
    for node in graph_def.node:
        node.input[:] = [placeholders.get(tensor_name(source), source) for source in node.input]
        node.attr.pop("_class", None)  # It may name a node that is absent.
    for name, spec in given.items():
        graph_def.node.append(make_placeholder(placeholders[name], spec.dtype, spec.shape))
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(graph_def, name="")
        except ValueError as error:
            raise ShapeError(brief(error)) from None
    tensors = {tensor.name: tensor for op in graph.get_operations() for tensor in op.outputs}
    return tensors | {name: tensors[f"{node}:0"] for name, node in placeholders.items()}
