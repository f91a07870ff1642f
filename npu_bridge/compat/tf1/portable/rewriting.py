"""Rewrites a graph's messages, in place, to the form that TensorFlow 1.15 reads."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from google.protobuf.message import Message
from tensorflow.python.framework import meta_graph, op_def_registry

from npu_bridge.compat.tf1.portable import older_ops, registry

#: Newer attributes that change no result, whatever their value: labels, hints and a shape check.
_HINTS = frozenset({
    *("debug_name", "metadata", "grad_a", "grad_b", "grad_x", "grad_y", "sparse_gradient"),
    *("buffer_size_min", "force_synchronous", "is_files", "log_warning", "replicate_on_split"),
    *("use_default_device", "validate_shape"),
})  # fmt: skip


class _Defaults(NamedTuple):
    """Today's defaults of an op's attributes."""

    #: Of those that 1.15 lacks.
    newer: Mapping[str, Any]
    #: Of those that 1.15 requires, and ``strip_default_attrs`` leaves out.
    required: Mapping[str, Any]


@functools.cache
def _defaults_of(op: str) -> _Defaults:
    known, definition = registry.attrs_of(op), op_def_registry.get(op)
    if known is None or definition is None:
        return _Defaults({}, {})
    defaults = {a.name: a.default_value for a in definition.attr if a.HasField("default_value")}
    required = {name for name, attr in known.items() if attr.is_required}
    return _Defaults(
        {name: value for name, value in defaults.items() if name not in known},
        {name: value for name, value in defaults.items() if name in required},
    )


@functools.cache
def _newer_fields(descriptor: Any) -> frozenset[str]:
    return frozenset(descriptor.fields_by_name) - registry.members(descriptor.full_name)


def _drop_newer_fields(message: Message) -> None:
    """Drop the message's own newer fields. In a text file, 1.15 refuses what it does not know."""
    for name in _newer_fields(message.DESCRIPTOR):
        message.ClearField(name)


def _rewrite_nodes(nodes: Any, results: Any) -> None:
    older_ops.replace_newer_ops(nodes, results)
    for node in nodes:
        _drop_newer_fields(node)
        newer, required = _defaults_of(node.op)
        for name, default in newer.items():
            if name in node.attr and (name in _HINTS or node.attr[name] == default):
                del node.attr[name]
        for name, default in required.items():
            if name not in node.attr:
                node.attr[name].CopyFrom(default)


def _rewrite_signature(signature: Any) -> None:
    for message in (signature, *signature.input_arg, *signature.output_arg):
        _drop_newer_fields(message)
    types = registry.members(registry.DATA_TYPE)
    for attr in signature.attr:
        if allowed := attr.allowed_values.list.type:
            allowed[:] = [dtype for dtype in allowed if str(dtype) in types]


def rewrite_function(function: Any) -> None:
    _drop_newer_fields(function)
    _rewrite_signature(function.signature)
    _rewrite_nodes(function.node_def, function.ret)


def rewrite_graph(graph_def: tf.GraphDef) -> tf.GraphDef:
    """Rewrite and return `graph_def`. What has no older form stays as it is."""
    _drop_newer_fields(graph_def)
    _rewrite_nodes(graph_def.node, {})
    if graph_def.HasField("library"):
        _drop_newer_fields(graph_def.library)
        for function in graph_def.library.function:
            rewrite_function(function)
    return graph_def


def rewrite_meta_graph(meta: tf.MetaGraphDef) -> tf.MetaGraphDef:
    """Rewrite and return `meta`, with the list of its ops."""
    used = meta_graph.stripped_op_list_for_graph(rewrite_graph(meta.graph_def))
    for definition in used.op:
        _rewrite_signature(definition)
    _drop_newer_fields(meta.meta_info_def)
    meta.meta_info_def.stripped_op_list.CopyFrom(used)
    return meta
