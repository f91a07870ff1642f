"""``tf.contrib.tensorrt``. Without a GPU, no op moves into an engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

SUBMODULES = {"python.trt_convert": __name__}


def create_inference_graph(
    input_graph_def: tf.GraphDef | None, outputs: Sequence[Any], *args: Any, **kwargs: Any
) -> tf.GraphDef:
    """The part of a frozen graph that `outputs` need. The other arguments tune TensorRT."""
    if input_graph_def is None or kwargs.get("output_saved_model_dir"):
        raise NotImplementedError("create_inference_graph takes a frozen graph, not a SavedModel.")
    names = [tf.compat.as_str(getattr(output, "name", output)) for output in outputs]
    return tf.graph_util.extract_sub_graph(input_graph_def, [n.partition(":")[0] for n in names])
