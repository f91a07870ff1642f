"""Makes the graphs that a script writes load on TensorFlow 1.15.

Every writer gets its messages from ``as_graph_def`` or ``create_meta_graph_def``. Sessions read the
graph itself, so they run what the script has built.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import importer, meta_graph

from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.compat.tf1 import internals
from npu_bridge.compat.tf1.portable import building, registry, rewriting

Stock = Callable[..., Any]


@patch(
    When.TENSORFLOW_1,
    "`as_graph_def`, meta graphs, `import_graph_def`, parsers, `decode_image`, `bincount`, "
    "sparse embeddings, crosses and segments, `parallel_interleave`, fused normalization",
    "Give [graphs that load on 1.15](compatibility.md#graphs-for-tensorflow-115)",
)
def install() -> None:
    building.build_older_ops()
    wrap(tf.Graph, "as_graph_def", _as_graph_def)
    wrap(meta_graph, "create_meta_graph_def", _create_meta_graph_def)
    wrap(importer, "_SetDefaultAttrValues", _set_known_defaults)
    wrap(importer, "_ProcessGraphDefParam", _with_own_functions)


def _as_graph_def(stock: Stock, graph: tf.Graph, *args: Any, **kwargs: Any) -> tf.GraphDef:
    graph_def = stock(graph, *args, **kwargs)
    # TensorFlow copies functions out of a function's graph, and compares them with the originals.
    return graph_def if graph.building_function else rewriting.rewrite_graph(graph_def)


def _create_meta_graph_def(stock: Stock, *args: Any, **kwargs: Any) -> tf.MetaGraphDef:
    return rewriting.rewrite_meta_graph(stock(*args, **kwargs))


def _set_known_defaults(stock: Stock, node: tf.NodeDef, op_def: Any) -> None:
    """Add no newer attribute to the caller's message, which it may write after the import."""
    known = registry.attrs_of(node.op)
    for attr in op_def.attr:
        is_known = known is None or attr.name in known
        if is_known and attr.HasField("default_value") and not node.attr[attr.name].ListFields():
            node.attr[attr.name].CopyFrom(attr.default_value)


def _with_own_functions(stock: Stock, given: Any) -> tf.GraphDef:
    """Let a graph import its own functions again. It refuses another form under the same name."""
    graph_def, graph = stock(given), tf.get_default_graph()
    own = {}
    for index, function in enumerate(graph_def.library.function):
        if internals.has_function(graph, function.signature.name):
            original = internals.function_of(graph, function.signature.name)
            if _older_body(original) == _older_body(function):
                own[index] = original
    if own:
        graph_def = copy.deepcopy(graph_def)
    for index, original in own.items():
        graph_def.library.function[index].CopyFrom(original)
    return graph_def


def _older_body(function: Any) -> Any:
    """Return a rewritten copy of a function, without the shapes that ``add_shapes`` notes."""
    function = copy.deepcopy(function)
    rewriting.rewrite_function(function)
    function.attr.pop("_input_shapes", None)
    for node in function.node_def:
        node.attr.pop("_output_shapes", None)
    return function
