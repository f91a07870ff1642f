"""``tensorflow.tools.graph_transforms``. TensorFlow still ships the C++ behind it."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow.compat.v1 as tf
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

__all__ = ["TransformGraph"]


def TransformGraph(
    input_graph_def: tf.GraphDef,
    inputs: Iterable[str],
    outputs: Iterable[str],
    transforms: Iterable[str],
) -> tf.GraphDef:
    """Return the graph after `transforms`, such as ``"strip_unused_nodes"``, in order."""
    lists = (",".join(inputs), ",".join(outputs), " ".join(transforms))
    return tf.GraphDef.FromString(
        TransformGraphWithStringInputs(
            input_graph_def.SerializeToString(), *(text.encode() for text in lists)
        )
    )
