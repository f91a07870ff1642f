"""Tags each op that differentiation makes, with the op whose gradient it helps to compute.

It covers ``tf.gradients`` and tapes in any graph, and leaves eager ops alone. A tag is an attribute
of the node, so it survives export and import.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence, Set
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import backprop, execute, imperative_grad, record
from tensorflow.python.framework.ops import is_symbolic_tensor
from tensorflow.python.ops import gradients_util

from npu_bridge.compat.patches import When, patch, wrap

Stock = Callable[..., Any]

#: Its text is "<depth>:<forward op>". The depth is the number of slashes in the tagged node's own
#: name, which shows what an import has put before both. It is empty if the forward op is in another
#: graph, and all is empty if the node serves no single op.
GRADIENT_TAG = "_npu_gradient_of"
#: Tags and their texts that a gradient takes over if it is in another graph than its forward op.
INHERITED: dict[str, bytes] = {}
#: Names that show that a graph has gradients, if it has no tags.
_GRADIENT_NAME = re.compile(r"/grad_ys_\d|gradient_tape/|gradients(_\d+)?/.+_grad(_\d+)?/")


@patch(
    When.DEVICE,
    "`tf.gradients`, `GradientTape`, `import_graph_def`",
    "Tag each op of a backward pass with its forward op",
)
def install() -> None:
    """Tag the gradients that are made from now on."""
    unrecorded_ops(tf.get_default_graph())
    wrap(tf.Graph, "__init__", _new_graph)
    wrap(tf.Graph, "_add_new_tf_operations", _importing)
    wrap(gradients_util, "_GradientsHelper", _backward_pass)
    wrap(gradients_util, "_MaybeCompile", _gradient_of_op)
    wrap(imperative_grad, "imperative_grad", _backward_pass)
    wrap(execute, "record_gradient", _taping_op)
    wrap(record, "record_operation", _taping_function)
    wrap(record, "record_operation_backprop_only", _taping_function)
    pywrap_tfe.TFE_Py_RegisterGradientFunction(_gradient_of_taped_op)


def unrecorded_ops(graph: tf.Graph) -> Set[str]:
    """The names of the ops that may be gradients without a tag. The set grows with each import."""
    if not hasattr(graph, "_npu_unrecorded"):  # It was made before `install`.
        graph._npu_unrecorded = _without_record(graph.get_operations())
    return graph._npu_unrecorded


def _without_record(ops: Sequence[tf.Operation]) -> set[str]:
    """Name those of some imported ops whose role only their names can tell.

    That is all of them if they have untagged gradients, and else the calls, whose bodies may.
    """
    named = [op for op in ops if _GRADIENT_NAME.search(op.name)]
    if named and not any(GRADIENT_TAG in op.node_def.attr for op in named):
        return {op.name for op in ops}
    return {op.name for op in ops if op.type.endswith("PartitionedCall")}


def _new_graph(stock: Stock, graph: tf.Graph) -> None:
    stock(graph)
    graph._npu_unrecorded = set()


def _importing(stock: Stock, graph: tf.Graph, *args: Any, **kwargs: Any) -> Any:
    known = unrecorded_ops(graph)
    ops = stock(graph, *args, **kwargs)
    known |= _without_record(ops)
    return ops


def _tagging(forward: tf.Operation | None, function: Stock, *args: Any, **kwargs: Any) -> Any:
    """Call `function`, and tag the ops that it makes."""
    if tf.executing_eagerly():
        return function(*args, **kwargs)
    graph = tf.get_default_graph()

    def tag(node: tf.NodeDef) -> tf.AttrValue:
        depth = node.name.count("/") if forward is not None and forward.graph is graph else ""
        return tf.AttrValue(s=b"" if forward is None else f"{depth}:{forward.name}".encode())

    tags: dict[str, Any] = {GRADIENT_TAG: tag}
    if forward is not None and forward.graph is not graph:
        theirs = forward.node_def.attr
        tags |= {
            key: theirs[key]
            for key, text in INHERITED.items()
            if key in theirs and theirs[key].s == text
        }
    with graph._attr_scope(tags):
        return function(*args, **kwargs)


def _backward_pass(stock: Stock, ys: Any, *args: Any, **kwargs: Any) -> Any:
    first = next(filter(is_symbolic_tensor, tf.nest.flatten(ys)), None)
    if first is None or tf.executing_eagerly() or tf.get_default_graph().building_function:
        return _tagging(None, stock, ys, *args, **kwargs)
    with first.graph.as_default():  # tf.gradients may be called outside the graph that it extends.
        return _tagging(None, stock, ys, *args, **kwargs)


def _gradient_of_op(stock: Stock, scope: str, op: tf.Operation, *args: Any) -> Any:
    return _tagging(op, stock, scope, op, *args)


def _op_of(outputs: Any) -> tf.Operation | None:
    return next((t.op for t in tf.nest.flatten(outputs) if is_symbolic_tensor(t)), None)


def _taping_op(stock: Stock, op_type: str, inputs: Any, attrs: Any, outputs: Any) -> None:
    """Add the op to its attributes, which are all that a tape is sure to keep of it."""
    op = _op_of(outputs)
    stock(op_type, inputs, attrs if op is None else (*(attrs or ()), GRADIENT_TAG, op), outputs)


def _gradient_of_taped_op(op_type: str, attrs: Any, *args: Any) -> Any:
    op = attrs[-1] if attrs and attrs[-2] == GRADIENT_TAG else None
    return _tagging(op, backprop._gradient_function, op_type, attrs, *args)


def _taping_function(
    stock: Stock,
    op_type: str,
    output_tensors: Any,
    input_tensors: Any,
    backward_function: Stock,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Tag the gradient of a call, a custom gradient or a read, which a tape gets as a function."""
    backward = backward_function
    if not tf.executing_eagerly() and (op := _op_of(output_tensors)) is not None:
        backward = functools.partial(_tagging, op, backward_function)
    stock(op_type, output_tensors, input_tensors, backward, *args, **kwargs)
