"""Lets a rewrite that is written for a graph's nodes work on the body of a function."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework import function_pb2

from npu_bridge.engine.nodes import inputs_first, tensor_name
from npu_bridge.engine.schema import Schema

Rewrite = Callable[[list[tf.NodeDef]], list[tf.NodeDef]]

_CALLERS = frozenset({"If", "While", "Case", "PartitionedCall"})


def called_functions(node: tf.NodeDef, schema: Schema) -> list[tuple[str, Callable[[str], None]]]:
    """The functions that `node` runs as a part of the model, and for each what renames it there.

    Those of datasets are not among them.
    """
    if node.op in schema.functions:
        return [(node.op, functools.partial(setattr, node, "op"))]
    if node.op.removeprefix("Stateless").removeprefix("Stateful") not in _CALLERS:
        return []
    attrs = [node.attr[name] for name in sorted(node.attr)]
    calls = [call for attr in attrs for call in (attr.func, *attr.list.func) if call.name]
    return [(call.name, functools.partial(setattr, call, "name")) for call in calls]


def rewrite_body(function: Any, schema: Schema, rewrite: Rewrite) -> Any:
    """Give a rewritten copy of a ``FunctionDef``.

    A body names a tensor ``node:argument:index``, where a graph says ``node:index``. `rewrite`
    sees the graph's form, and the function's arguments as nodes that it is not given.
    """
    result = copy.deepcopy(function)
    body = [copy.deepcopy(node) for node in function.node_def]
    to_graph = {inner: outer for outer, inner in _names(body, schema).items()}
    for node in body:
        node.input[:] = [to_graph.get(source, source) for source in node.input]

    body = rewrite(inputs_first(body))
    to_body = _names(body, schema)
    for node in body:
        node.input[:] = [to_body.get(tensor_name(source), source) for source in node.input]
    for output, source in function.ret.items():
        result.ret[output] = to_body[to_graph[source]] if source in to_graph else source
    del result.node_def[:]
    result.node_def.extend(body)
    return result


def make_function(
    name: str,
    body: list[tf.NodeDef],
    arguments: Mapping[str, int],
    results: Mapping[str, int],
    schema: Schema,
) -> Any:
    """A ``FunctionDef`` that takes over `body`. `arguments` and `results` map tensors to types."""
    function = function_pb2.FunctionDef()
    function.signature.name = name
    names = _names(body, schema)
    for index, (tensor, dtype) in enumerate(arguments.items()):
        names[tensor] = function.signature.input_arg.add(name=f"npu_in_{index}", type=dtype).name
    for index, (tensor, dtype) in enumerate(results.items()):
        output = function.signature.output_arg.add(name=f"npu_out_{index}", type=dtype)
        function.ret[output.name] = names[tensor]
    for node in body:
        node.input[:] = [names[tensor_name(source)] for source in node.input]
    function.node_def.extend(body)
    return function


def _names(body: list[tf.NodeDef], schema: Schema) -> dict[str, str]:
    return {
        f"{node.name}:{index}": name
        for node in body
        for index, name in enumerate(schema.output_names(node))
    }
