"""Computes a channels-first node on channels-last tensors, between transposes."""

from __future__ import annotations

import copy
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import (
    altered,
    control_inputs,
    make_const,
    make_node,
    node_name,
    type_list,
)

CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
#: By rank.
CHANNELS_FIRST = {4: "NCHW", 5: "NCDHW"}
#: The attributes that have this many entries for each dimension.
_PER_DIMENSION = {"strides": 1, "dilations": 1, "ksize": 1, "explicit_paddings": 2}


class Operands(NamedTuple):
    """The positions of the inputs and outputs that depend on the layout."""

    images: tuple[int, ...] = (0,)
    #: Inputs with an entry for each dimension.
    vectors: tuple[int, ...] = ()
    #: Inputs that name dimensions.
    axes: tuple[int, ...] = ()
    #: Images of a lower rank, which are broadcast, each with the number of dimensions it lacks.
    short: tuple[tuple[int, int], ...] = ()
    #: Inputs that are further outputs of one node. See `_Helpers.apart`.
    statistics: tuple[int, ...] = ()
    image_results: tuple[int, ...] = (0,)
    vector_results: tuple[int, ...] = ()


def order_to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def order_to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def constant_order(transpose: tf.NodeDef, inlined: InlinedGraph, prefix: str = "") -> list[int]:
    """Give the order of a transpose that may be one between the layouts, or else an empty list."""
    constant = inlined.nodes.get(prefix + node_name(transpose.input[1]))
    if constant is None or constant.op != "Const":
        return []
    order = tf.make_ndarray(constant.attr["value"].tensor)
    return order.tolist() if order.ndim == 1 and len(order) in CHANNELS_FIRST else []


def inner_name(name: str) -> str:
    """Give the name of the op that does the work of a node whose results are converted."""
    return f"{name}/_npu_layout/op"


def between_transposes(
    node: tf.NodeDef, scope: Scope, operands: Operands, rank: int
) -> list[tf.NodeDef]:
    helpers = _Helpers(node, scope, operands.images[0], rank)
    inner = _on_last_axis(node, order_to_last(rank))
    types = [tf.as_dtype(dtype) for dtype in scope.inlined.schema.input_types(node)]
    for position in (*operands.images, *operands.vectors, *operands.axes):
        name, dtype = f"{helpers.prefix}/input_{position}", types[position]
        source = scope.as_read_by(node, position, helpers.added)
        if position in operands.images:
            source = helpers.expanded(name, source, dtype, dict(operands.short).get(position, 0))
            helpers.transpose(name, source, dtype, to_last=True)
        elif position in operands.vectors:
            helpers.permute(name, source, dtype, to_last=True)
        else:
            helpers.renumber(name, source, dtype)
        inner.input[position] = name
    for position in operands.statistics:
        name = f"{helpers.prefix}/input_{position}"
        source = scope.as_read_by(node, position, helpers.added)
        inner.input[position] = helpers.apart(name, source, types[position])
    helpers.added.append(inner)
    if not operands.image_results and not operands.vector_results:
        return helpers.added

    inner.name = inner_name(node.name)
    result_types = scope.inlined.schema.output_types(node)
    results = [f"{inner.name}:{index}" for index in range(len(result_types))]
    for index in (*operands.image_results, *operands.vector_results):
        name = f"{helpers.prefix}/output_{index}"
        restore = helpers.transpose if index in operands.image_results else helpers.permute
        restore(name, results[index], tf.as_dtype(result_types[index]), to_last=False)
        results[index] = name
    if len(results) > 1:
        outer = make_node(node.name, "IdentityN", results, T=type_list(result_types))
    else:  # The optimizer would cancel a transpose of this name even when it is fed.
        outer = make_node(node.name, "Identity", results, T=tf.as_dtype(result_types[0]))
    return [*helpers.added, outer]


def behind_identity(transpose: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Move the name and the waits of a script's transpose that may cancel to an ``Identity``.

    The optimizer cancels transposes whether or not they are fed, or have control inputs.
    """
    if not (order := constant_order(transpose, scope.inlined, scope.prefix)):
        return [transpose]
    waits, constant = control_inputs(transpose), node_name(transpose.input[1])
    if scope.inlined.nodes[scope.prefix + constant].input:  # It waits in the transpose's place.
        waits.append(f"^{constant}")
    if order != order_to_first(len(order)) and not (waits and order == order_to_last(len(order))):
        return [transpose]
    added: list[tf.NodeDef] = []
    sources = [scope.as_read_by(transpose, 0, added), transpose.input[1]]
    inner = altered(transpose, sources, inner_name(transpose.name))
    outer = make_node(transpose.name, "Identity", [inner.name, *waits], T=transpose.attr["T"])
    return [*added, inner, outer]


def _on_last_axis(node: tf.NodeDef, order: list[int]) -> tf.NodeDef:
    inner = copy.deepcopy(node)
    inner.attr.pop("_output_shapes", None)
    if "data_format" in inner.attr:
        inner.attr["data_format"].s = CHANNELS_LAST[node.attr["data_format"].s]
    for name, width in _PER_DIMENSION.items():
        if name in inner.attr and (old := node.attr[name].list.i):
            inner.attr[name].list.i[:] = [old[d * width + i] for d in order for i in range(width)]
    return inner


class _Helpers:
    """Collects the nodes that convert one node's operands and results."""

    def __init__(self, node: tf.NodeDef, scope: Scope, lead: int, rank: int) -> None:
        self.prefix = f"{node.name}/_npu_layout"
        self.added: list[tf.NodeDef] = []
        self._rank = rank
        # A constant in a v1 loop must follow a node of that loop, whose tensors cannot be fed.
        self._frame = node_name(node.input[lead]) if scope.is_in_loop(node.name) else None

    def transpose(self, name: str, source: str, dtype: tf.DType, *, to_last: bool) -> None:
        way, order = ("last", order_to_last) if to_last else ("first", order_to_first)
        constant = self._const(f"{self.prefix}/to_{way}", order(self._rank))
        self._add(name, "Transpose", [source, constant], T=dtype, Tperm=tf.int32)

    def permute(self, name: str, source: str, dtype: tf.DType, *, to_last: bool) -> None:
        first = CHANNELS_FIRST[self._rank].encode()
        old, new = (first, CHANNELS_LAST[first]) if to_last else (CHANNELS_LAST[first], first)
        layouts = {"src_format": old.decode(), "dst_format": new.decode()}
        self._add(name, "DataFormatVecPermute", [source], T=dtype, **layouts)

    def renumber(self, name: str, source: str, dtype: tf.DType) -> None:
        """Look axes up in a table, which refuses those out of range. They may be negative."""
        offset = self._const(f"{name}/offset", self._rank, dtype)
        row = self._add(f"{name}/row", "AddV2", [source, offset], T=dtype)
        table = self._const(f"{name}/table", 2 * order_to_first(self._rank), dtype)
        self._add(name, "Gather", [table, row], Tparams=dtype, Tindices=dtype)

    def expanded(self, name: str, source: str, dtype: tf.DType, count: int) -> str:
        for step in (f"{name}/expanded_{i}" for i in range(count)):
            axis = self._const(f"{self.prefix}/front", 0)
            source = self._add(step, "ExpandDims", [source, axis], T=dtype, Tdim=tf.int32)
        return source

    def apart(self, name: str, source: str, dtype: tf.DType) -> str:
        """Read a tensor in a node of its own, which TensorFlow's optimizer leaves in place.

        It keeps an ``IdentityN`` of which one node reads several outputs, and so the transposes.
        """
        return self._add(name, "Snapshot", [source], T=dtype)

    def _const(self, name: str, value: object, dtype: tf.DType = tf.int32) -> str:
        self.added.append(make_const(name, value, dtype, self._frame))
        return name

    def _add(self, name: str, op: str, inputs: list[str], **attrs: object) -> str:
        self.added.append(make_node(name, op, inputs, **attrs))
        return name
