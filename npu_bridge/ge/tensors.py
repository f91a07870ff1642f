"""The types and shapes of a program's tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.ge.program import Program
from npu_bridge.graph.functions import Library
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.shapes import ShapeError, infer_shapes
from npu_bridge.models.model import Shape, shape_of
from npu_bridge.models.reading import import_graph

_SIZELESS = frozenset({tf.string, tf.resource, tf.variant})


class TensorInfo(NamedTuple):
    dtype: tf.DType
    #: What the graph proves.
    shape: Shape
    #: The shape at the batch size that is planned for.
    planned: Shape
    #: The shape when open sizes are primes, which shows where in a tensor the batch has gone.
    probed: Shape

    @property
    def elements(self) -> int:
        """The number of elements in the planned shape. A size that is still open counts as 1."""
        return math.prod([1 if size is None else size for size in self.planned or ()])

    @property
    def nbytes(self) -> int:
        dtype = self.dtype.base_dtype
        return 0 if dtype in _SIZELESS else self.elements * dtype.size


class Tensors(NamedTuple):
    schema: Schema
    #: For each node, its outputs.
    outputs: Mapping[str, list[TensorInfo]]

    @property
    def library(self) -> Library:
        return Library(self.schema)

    def of(self, tensor: str) -> TensorInfo:
        name, _, index = tensor.partition(":")
        return self.outputs[name][int(index)]


def infer_tensors(program: Program) -> Tensors:
    graph = import_graph(program.graph_def(program.nodes.values()), "The graph")
    schema, outputs = Schema(graph), {}
    for op in graph.get_operations():
        outputs[op.name] = [TensorInfo(t.dtype, *[shape_of(t.shape)] * 3) for t in op.outputs]
    return Tensors(schema, outputs)


def shapes_given(program: Program, batch: int, other: int | None) -> dict[str, Shape]:
    """Infer all shapes when each open first size of an input is `batch`, and any other is `other`.

    The result is empty if that changes no input, or if the graph does not work at those sizes.
    """
    given = {}
    for port in program.ports():
        shape = port.shape or ()
        sizes = [(other if axis else batch) if n is None else n for axis, n in enumerate(shape)]
        if tuple(sizes) != shape:
            given[port.tensor] = tf.TensorSpec(sizes, port.dtype)
    try:
        tensors = infer_shapes(program.graph_def(program.nodes.values()), given) if given else {}
    except ShapeError:
        return {}
    return {name: shape_of(tensor.shape) for name, tensor in tensors.items()}
