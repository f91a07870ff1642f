"""How many bytes of a device's memory a variable or a tensor takes."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

import tensorflow.compat.v1 as tf

from npu_bridge.engine.mirror import Mirror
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


class TensorSizes:
    """The sizes of the user's tensors. One with an unknown dimension counts as empty."""

    def __init__(self, mirror: Mirror, element_counts: Mapping[str, int]) -> None:
        """`element_counts` is for tensors whose shapes the graph leaves open."""
        self._lowered = mirror.lowering.lowered if mirror.lowering else {}
        self._element_counts = element_counts

    def of(self, tensor: tf.Tensor, name: str) -> int:
        """`name` is the tensor's own, which TensorFlow is slow to give."""
        size = _element_size(self._lowered.get(name) or tensor.dtype)
        return size and size * (self._element_counts.get(name) or tensor.shape.num_elements() or 0)


@functools.cache
def _element_size(dtype: tf.DType) -> int:
    is_reference = dtype != dtype.base_dtype
    return 0 if is_reference or dtype in _HOST_TYPES else dtype.size


def _text(node: tf.NodeDef, attr: str) -> str:
    return node.attr[attr].s.decode() if attr in node.attr else ""
