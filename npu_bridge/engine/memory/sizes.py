"""How many bytes of a device's memory a variable or a tensor takes."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.engine.nodes import VARIABLE_OPS
from npu_bridge.engine.scopes import PLACEMENT_TAG

_HOST_TYPES = frozenset({tf.string, tf.variant, tf.resource})


def variable_sizes(nodes: Iterable[tf.NodeDef]) -> dict[str, int]:
    """The variables among `nodes` that live on the device."""
    sizes = {}
    for node in nodes:
        if node.op in VARIABLE_OPS and _text(node, PLACEMENT_TAG) != "host":
            dtype = tf.as_dtype(node.attr["dtype"].type)
            elements = tf.TensorShape(node.attr["shape"].shape).num_elements() or 0
            sizes[_text(node, "shared_name") or node.name] = elements * _element_size(dtype)
    return sizes


def _element_size(dtype: tf.DType) -> int:
    return 0 if dtype in _HOST_TYPES else dtype.size


def _text(node: tf.NodeDef, attr: str) -> str:
    return node.attr[attr].s.decode() if attr in node.attr else ""
