"""How many bytes of a device's memory a variable or a tensor takes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1 import internals
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import caller_of
from npu_bridge.graph.tags import PLACEMENT_TAG

_UNFOLDS = ("Conv2DBackpropFilter", "Conv2DBackpropInput")
#: What TensorFlow's kernels take a cache to hold.
_CACHE_BYTES = 30 * 1024**2
_HOST_TYPES = frozenset({tf.string, tf.variant, tf.resource})


def variable_sizes(nodes: Iterable[tf.NodeDef]) -> dict[str, int]:
    """The variables among `nodes` that live on the device."""
    sizes = {}
    for node in nodes:
        if node.op in facts.VARIABLES and _text(node, PLACEMENT_TAG) != "host":
            dtype = tf.as_dtype(node.attr["dtype"].type)
            elements = tf.TensorShape(node.attr["shape"].shape).num_elements() or 0
            sizes[_text(node, "shared_name") or node.name] = elements * _element_size(dtype)
    return sizes


class TensorSizes:
    """The sizes of the user's tensors. One with an unknown dimension counts as empty."""

    def __init__(self, device_graph: DeviceGraph, element_counts: Mapping[str, int]) -> None:
        """Take the shapes from the graph, and from `element_counts` where it leaves them open."""
        self._device_graph = device_graph
        self._element_counts = element_counts

    def of(self, tensor: str) -> int:
        """Give the size of a tensor that is in no function."""
        found = self._device_graph.graph.get_tensor_by_name(tensor)
        return self._size(tensor, found.dtype, found)

    def of_outputs(self, name: str) -> list[int]:
        """Give the size of each output of an inlined node."""
        device_graph = self._device_graph
        if caller_of(name):
            types = map(
                tf.as_dtype, device_graph.schema.output_types(device_graph.inlined.original(name))
            )
            return [self._size(f"{name}:{index}", dtype) for index, dtype in enumerate(types)]
        outputs = enumerate(device_graph.graph.get_operation_by_name(name).outputs)
        return [self._size(f"{name}:{index}", tensor.dtype, tensor) for index, tensor in outputs]

    def of_scratch(self, node: tf.NodeDef) -> int:
        """Estimate the scratch space of a convolution's gradient. oneDNN needs none."""
        if node.op not in _UNFOLDS or caller_of(node.name):
            return 0
        dtype = tf.as_dtype(node.attr["T"].type)
        op = self._device_graph.graph.get_operation_by_name(node.name)
        kernel = (op.inputs[1] if node.op == "Conv2DBackpropInput" else op.outputs[0]).shape
        image = op.inputs[2].shape[1:]
        if not (kernel.is_fully_defined() and image.is_fully_defined()):
            return 0
        if internals.uses_onednn(dtype):
            return 0
        depth = kernel.as_list()[-1]
        unfolded = image.num_elements() * kernel.num_elements() // max(depth, 1) ** 2
        working_set = max(unfolded + image.num_elements() + kernel.num_elements(), 1)
        return math.ceil(_CACHE_BYTES / dtype.size / working_set) * unfolded * dtype.size

    def _size(self, name: str, dtype: tf.DType, tensor: tf.Tensor | None = None) -> int:
        if precision := self._device_graph.precision:
            dtype = precision.analysis[name].rounded_to or dtype
        if not (size := _element_size(dtype)):
            return 0
        declared = None if tensor is None else tensor.shape.num_elements()
        return size * (self._element_counts.get(name) or declared or 0)


@functools.cache
def _element_size(dtype: tf.DType) -> int:
    is_reference = dtype != dtype.base_dtype
    return 0 if is_reference or dtype in _HOST_TYPES else dtype.size


def _text(node: tf.NodeDef, attr: str) -> str:
    return node.attr[attr].s.decode() if attr in node.attr else ""
