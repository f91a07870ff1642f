"""Reads a variable's node: its name, its size, and which slice of a larger one it holds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.graph.nodes import altered
from npu_bridge.models.model import Shape, shape_of
from npu_bridge.models.weights import WEIGHT_SUFFIX

_WHOLE_TAG = "_npu_slice_of"
#: The axis, the start, the stop, and the size of the whole along that axis.
_SLICE_TAG = "_npu_slice"


class VariableSlice(NamedTuple):
    """A variable, or the slice of it that one node holds."""

    name: str
    dtype: np.dtype[Any]
    whole_shape: Shape
    #: An index into the whole. It is empty if the node holds all of it.
    region: tuple[Any, ...]
    nbytes: int

    @property
    def is_shared(self) -> bool:
        """Whether graphs share it by name. The weights of a frozen graph are its own."""
        return not self.name.endswith(WEIGHT_SUFFIX)


def variable_name(node: tf.NodeDef) -> str:
    names = (node.attr[key].s.decode() for key in (_WHOLE_TAG, "shared_name") if key in node.attr)
    return next(filter(None, names), node.name)


def slice_of(node: tf.NodeDef) -> VariableSlice:
    dtype, shape = tf.as_dtype(node.attr["dtype"].type), tf.TensorShape(node.attr["shape"].shape)
    nbytes = 0 if dtype == tf.string else (shape.num_elements() or 0) * dtype.size
    whole_shape, region = shape_of(shape), []
    if _SLICE_TAG in node.attr and whole_shape is not None:
        axis, start, stop, size = node.attr[_SLICE_TAG].list.i
        whole_shape = (*whole_shape[:axis], size, *whole_shape[axis + 1 :])
        region = [*[slice(None)] * axis, slice(start, stop)]
    numpy_type = np.dtype(dtype.as_numpy_dtype)
    return VariableSlice(variable_name(node), numpy_type, whole_shape, tuple(region), nbytes)


def sliced(variable: tf.NodeDef, name: str, axis: int, start: int, stop: int) -> tf.NodeDef:
    node = altered(variable, (), name)
    dim = node.attr["shape"].shape.dim[axis]
    node.attr[_SLICE_TAG].list.i[:] = [axis, start, stop, dim.size]
    node.attr[_WHOLE_TAG].s = variable_name(variable).encode()
    node.attr["shared_name"].s = name.encode()
    dim.size = stop - start
    return node
