"""``tf.contrib.quantize``: rewrites a graph to train and evaluate as if it ran on integers."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.contrib.quantize import folding, layers
from npu_bridge.compat.tf1.contrib.quantize.ranges import Quantizer

SUBMODULES = {
    "python.graph_matcher": f"{__name__}.graph_matcher",
    "python.quantize_graph": __name__,
}


def create_training_graph(input_graph: tf.Graph | None = None, quant_delay: int = 0) -> None:
    """Add fake quantization from step `quant_delay` on. Call it before adding the optimizer."""
    experimental_create_training_graph(input_graph, quant_delay=quant_delay)


def create_eval_graph(input_graph: tf.Graph | None = None) -> None:
    experimental_create_eval_graph(input_graph)


def experimental_create_training_graph(
    input_graph: tf.Graph | None = None,
    weight_bits: int = 8,
    activation_bits: int = 8,
    symmetric: bool = False,
    quant_delay: int = 0,
    freeze_bn_delay: int | None = None,
    scope: str | None = None,
) -> None:
    quantizer = Quantizer(True, weight_bits, activation_bits, symmetric, quant_delay)
    _rewrite(input_graph, quantizer, freeze_bn_delay, scope)


def experimental_create_eval_graph(
    input_graph: tf.Graph | None = None,
    weight_bits: int = 8,
    activation_bits: int = 8,
    symmetric: bool = False,
    quant_delay: int | None = None,
    scope: str | None = None,
) -> None:
    quantizer = Quantizer(False, weight_bits, activation_bits, symmetric, quant_delay)
    _rewrite(input_graph, quantizer, None, scope)


def _rewrite(
    graph: tf.Graph | None, quantizer: Quantizer, freeze_after: int | None, scope: str | None
) -> None:
    graph = graph or tf.get_default_graph()
    kinds = {
        op.type.removeprefix("Resource").removeprefix("Sparse") for op in graph.get_operations()
    }
    if updates := sorted(kind for kind in kinds if kind.startswith("Apply")):
        raise ValueError(f"Quantize the graph before adding an optimizer. It has: {updates}")
    with graph.as_default(), graph.name_scope(None):
        folding.fold_batch_norms(graph, freeze_after)
        layers.quantize(graph, quantizer, f"{scope.rstrip('/')}/" if scope else "")
