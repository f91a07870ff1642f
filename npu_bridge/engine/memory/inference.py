"""Works out the shapes that a graph leaves open, from the shapes of one run's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import make_node, needed_by, tensor_name
from npu_bridge.engine.signature import Signature

#: Shapes by the name of their tensor.
Shapes = Mapping[str, Sequence[int]]


def infer_element_counts(mirror: Mirror, signature: Signature, given: Shapes) -> dict[str, int]:
    """The number of elements in each tensor of a run whose shape follows from those `given`."""
    shapes = infer_shapes(mirror, signature, given)
    return {
        name: shape.num_elements() for name, shape in shapes.items() if shape.is_fully_defined()
    }


def infer_shapes(mirror: Mirror, signature: Signature, given: Shapes) -> dict[str, tf.TensorShape]:
    """The shape of each tensor of a run, as far as it follows from those `given`.

    TensorFlow infers them, in a copy of the run's nodes that starts from fixed placeholders.
    """
    stand_ins = {name: name.replace(":", "/_npu_given_") for name in (*signature.feeds, *given)}
    graph_def = tf.GraphDef(versions=mirror.graph.graph_def_versions)
    graph_def.library.function.extend(list(mirror.functions.values()))
    for name, stand_in in stand_ins.items():
        tensor = mirror.graph.get_tensor_by_name(name)
        shape = tf.AttrValue(shape=tf.TensorShape(given.get(name, tensor.shape)).as_proto())
        dtype = tensor.dtype.base_dtype
        graph_def.node.append(make_node(stand_in, "Placeholder", dtype=dtype, shape=shape))

    roots = [*signature.fetches, *(f"^{target}" for target in signature.targets)]
    for name in needed_by(mirror.originals, roots, stand_ins):
        graph_def.node.append(mirror.originals[name])
        node = graph_def.node[-1]
        node.input[:] = [stand_ins.get(tensor_name(source), source) for source in node.input]
        node.attr.pop("_class", None)  # It may name a node that is left out.

    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(graph_def, name="")
        except ValueError:  # The shapes contradict each other, which the run itself will report.
            return {}
    shapes = {tensor.name: tensor.shape for op in graph.get_operations() for tensor in op.outputs}
    return shapes | {name: shapes[f"{stand_in}:0"] for name, stand_in in stand_ins.items()}
