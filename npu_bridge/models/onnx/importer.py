"""Builds a TensorFlow graph from an ONNX model, node by node."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import tensorflow.compat.v1 as tf
from onnx import helper, numpy_helper, shape_inference

from npu_bridge.base.messages import brief, count, show
from npu_bridge.graph import imported
from npu_bridge.graph.traversal import reachable
from npu_bridge.models.model import ModelError
from npu_bridge.models.onnx import folding
from npu_bridge.models.onnx import ops as ops  # It registers the functions.
from npu_bridge.models.onnx.assembly import BuiltNode, assemble
from npu_bridge.models.onnx.node import Array, Node, UnsupportedError, function_for
from npu_bridge.models.onnx.source import OnnxSource, all_nodes, subgraphs

Shape = Sequence[int | None] | None
#: TensorFlow's shape inference must see the values of smaller constants.
_LARGE = 256
_MOST_NAMED = 3


class ImportedGraph(NamedTuple):
    graph: tf.GraphDef
    #: The tensor of each input and output, by the ONNX name of its value.
    tensors: dict[str, str]


def name_nodes(source: OnnxSource) -> None:
    """Give each node a name that no other node or input has. Most keep their own."""
    taken = {value.name for value in source.inputs}
    for index, node in enumerate(source.model.graph.node):
        node.name = _unique(node.name or f"{node.op_type}_{index}", taken)


def declared_shape(value: onnx.ValueInfoProto) -> Shape:
    tensor = value.type.tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return [None if size < 0 else size for size in sizes] if tensor.HasField("shape") else None


def import_model(
    source: OnnxSource, shapes: Mapping[str, Shape], outputs: Sequence[str], what: str
) -> ImportedGraph:
    """Import what the values `outputs` need, with `shapes` in place of the inputs' own.

    The source's weights are used up.

    Raises:
        ModelError: It lists every op and attribute that cannot be imported.
    """
    name_nodes(source)
    with tf.Graph().as_default() as graph:
        builder = _Importer(source, shapes)
        builder.build(_needed(source.model.graph, outputs))
        if builder.refusals or builder.failures:
            raise ModelError(_refusal(what, builder.refusals, builder.failures))
        tensors = {name: builder.tensor(name).name for name in (*builder.input_names, *outputs)}
    source.weights.clear()
    weights = builder.take_weights()
    return ImportedGraph(assemble(graph, builder.built, weights, list(tensors.values())), tensors)


class _Importer:
    """Holds each ONNX value as a tensor of the default graph, as an array, or as both."""

    def __init__(self, source: OnnxSource, shapes: Mapping[str, Shape]) -> None:
        self.built: dict[str, BuiltNode] = {}
        #: The nodes that have each op or attribute that we lack, and those that cannot be built.
        self.refusals: dict[str, list[str]] = defaultdict(list)
        self.failures: list[str] = []
        self.input_names = [value.name for value in source.inputs]
        self._opset = source.opset
        self._names = {*self.input_names, *(node.name for node in source.model.graph.node)}
        self._inferred = _inferred(source.model, shapes)
        self._constants = dict(source.weights)
        #: The values of shapes that have open sizes.
        self._partial: dict[str, Array] = {}
        self._tensors: dict[str, tf.Tensor] = {}
        self._weights: dict[str, Array] = {}
        self._is_nested = False
        for name in self.input_names:
            if (stand_in := self._stand_in(name)) is None:
                raise ModelError(f"The input {show(name)} is no tensor of plain numbers.")
            self._tensors[name] = stand_in

    def tensor(self, name: str) -> tf.Tensor:
        if name not in self._tensors:
            self._tensors[name] = self.weight(name, self._constants[name])
        return self._tensors[name]

    def constant(self, name: str) -> Array | None:
        return self._constants.get(name)

    def weight(self, name: str, array: Array) -> tf.Tensor:
        own = imported.encoded(_unique(name, self._names))
        with tf.init_scope():  # Not inside a branch.
            if array.size < _LARGE:
                return tf.constant(array, name=f"{own}/")
            self._weights[own] = array
            return tf.placeholder(tf.as_dtype(array.dtype), array.shape, f"{own}/")

    def take_weights(self) -> dict[str, Array]:
        self._constants.clear()
        return self._weights

    def subgraph(self, graph: onnx.GraphProto) -> list[tf.Tensor]:
        outer = self._constants, self._partial, self._tensors, self._is_nested
        self._constants, self._partial, self._tensors = (dict(known) for known in outer[:3])
        self._constants |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._is_nested = True
        try:
            self.build(graph.node)
            if not all(map(self._is_known, (value.name for value in graph.output))):
                raise UnsupportedError("a branch that cannot be imported")
            return [self.tensor(value.name) for value in graph.output]
        finally:
            self._constants, self._partial, self._tensors, self._is_nested = outer

    def build(self, nodes: Sequence[onnx.NodeProto]) -> None:
        """Build `nodes`. After one that fails it goes on as far as it can, to find all others."""
        for proto in nodes:
            try:
                if not (self._take_branch(proto) or self._fold(proto)):
                    self._build(proto)
                continue
            except UnsupportedError as error:
                lack = f"{proto.op_type} with {error}" if str(error) else proto.op_type
                self.refusals[lack].append(proto.name)
            except (ValueError, TypeError, IndexError, ArithmeticError, tf.errors.OpError) as error:
                self.failures.append(f"{show(proto.name)} ({proto.op_type}): {brief(error)}")
            for name in proto.output:
                if (stand_in := self._stand_in(name)) is not None:
                    self._tensors[name] = stand_in

    def _is_known(self, name: str) -> bool:
        return name in self._tensors or name in self._constants

    def _stand_in(self, name: str) -> tf.Tensor | None:
        """Make a placeholder for a value, if ONNX knows it to be a tensor of numbers."""
        value = self._inferred.get(name, onnx.ValueInfoProto())
        with contextlib.suppress(KeyError, TypeError), tf.init_scope():
            dtype = tf.as_dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
            own = f"{imported.encoded(name)}/" if name in self.input_names else None
            return tf.placeholder(dtype, declared_shape(value), own)
        return None

    def _take_branch(self, proto: onnx.NodeProto) -> bool:
        """Put one branch in the place of an If whose condition is known, and say if it is."""
        if proto.op_type != "If" or (condition := self.constant(proto.input[0])) is None:
            return False
        node = Node(proto, self._opset, self)
        branch = node.attribute("then_branch" if condition.item() else "else_branch")
        self._constants |= {each.name: numpy_helper.to_array(each) for each in branch.initializer}
        for inner in branch.node:
            inner.name = _unique(inner.name or f"{proto.name}/{inner.op_type}", self._names)
        self.build(branch.node)
        for name, value in zip(proto.output, branch.output, strict=True):
            if value.name in self._constants:
                self._constants[name] = self._constants[value.name]
            elif value.name in self._tensors:
                self._tensors[name] = self._tensors[value.name]
        return True

    def _fold(self, proto: onnx.NodeProto) -> bool:
        """Work out what is known of a node's results, and say whether that is all."""
        if proto.domain not in ("", "ai.onnx"):
            return False
        names = list(filter(None, proto.input))
        known = {n: self._constants.get(n, self._partial.get(n)) for n in names}
        inputs = {name: value for name, value in known.items() if value is not None}
        data = names if proto.op_type == "Concat" else names[:1]
        takes_open = [name for name in names if name in self._partial]
        if proto.op_type in ("Shape", "Size") and names[0] in self._tensors:
            results = self._of_shape(proto, self._tensors[names[0]].shape)
            takes_open = names
        elif (
            len(inputs) < len(known)
            or not set(takes_open) <= set(data)
            or (takes_open and proto.op_type not in folding.MOVES_SIZES)
        ):
            return False
        else:
            results = folding.fold(proto, self._opset, inputs)
        if results is None:
            return False
        is_open = bool(takes_open) and any((x == folding.OPEN_SIZE).any() for x in results)
        (self._partial if is_open else self._constants).update(
            zip(proto.output, results, strict=True)
        )
        return not is_open

    def _of_shape(self, proto: onnx.NodeProto, shape: tf.TensorShape) -> list[Array] | None:
        if proto.op_type == "Size":
            return [np.array(shape.num_elements(), np.int64)] if shape.is_fully_defined() else None
        if shape.rank is None:
            return None
        node = Node(proto, self._opset, self)
        sizes = [folding.OPEN_SIZE if size is None else size for size in shape.as_list()]
        return [np.array(sizes[node.attribute("start") : node.attribute("end")], np.int64)]

    def _build(self, proto: onnx.NodeProto) -> None:
        is_standard = proto.domain in ("", "ai.onnx") and onnx.defs.has(proto.op_type, self._opset)
        function = function_for(proto.op_type, self._opset) if is_standard else None
        if function is None:
            raise UnsupportedError
        if not all(map(self._is_known, _taken(proto))):  # A node before it has failed.
            return
        node, own = Node(proto, self._opset, self), imported.encoded(proto.name)
        scope = proto.op_type if self._is_nested else own + imported.PART_MARK
        with tf.name_scope(scope):
            given = function.build(node)
        if ignored := list(node.ignored_attributes()):
            raise UnsupportedError(", ".join(ignored))
        results = list(given) if isinstance(given, list | tuple) else [given]
        pairs = list(itertools.zip_longest(proto.output, results[: len(proto.output)]))
        if missing := [i for i, (name, result) in enumerate(pairs) if name and result is None]:
            raise UnsupportedError(f"its output {missing[0]}")
        with tf.name_scope(scope):
            tensors = [tf.convert_to_tensor(0.0 if t is None else t) for _, t in pairs]
        if not self._is_nested:
            self.built[own] = BuiltNode(proto.op_type, function.card_family)
            if len(tensors) == 1:
                tensors = [tf.identity(tensors[0], f"{own}/")]
            else:
                tensors = tf.identity_n(tensors, f"{own}/")
        for name, tensor in zip(proto.output, tensors, strict=True):
            shape = declared_shape(self._inferred[name]) if name in self._inferred else None
            if tensor.shape.is_compatible_with(shape):
                tensor.set_shape(shape)
            self._tensors[name] = tensor


def _inferred(
    model: onnx.ModelProto, shapes: Mapping[str, Shape]
) -> dict[str, onnx.ValueInfoProto]:
    """Give the type and shape of each value, as far as ONNX can tell them from `shapes`."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        if value.name in shapes:
            dtype = value.type.tensor_type.elem_type
            value.CopyFrom(helper.make_tensor_value_info(value.name, dtype, shapes[value.name]))
    del copy.graph.output[:]  # Their shapes are those of the export.
    with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError):
        copy = shape_inference.infer_shapes(copy)
    return {value.name: value for value in (*copy.graph.value_info, *copy.graph.input)}


def _taken(node: onnx.NodeProto) -> set[str]:
    """Give the values that a node takes, also from inside its subgraphs."""
    inner = [each for graph in subgraphs(node) for each in all_nodes(graph)]
    graphs = [graph for each in (node, *inner) for graph in subgraphs(each)]
    made = {name for each in inner for name in each.output}
    made |= {value.name for graph in graphs for value in (*graph.input, *graph.initializer)}
    taken = {name for each in (node, *inner) for name in each.input}
    return (taken | {value.name for graph in graphs for value in graph.output}) - made - {""}


def _needed(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[onnx.NodeProto]:
    makers = {name: node for node in graph.node for name in node.output}
    values = reachable(outputs, lambda name: _taken(makers[name]) if name in makers else ())
    return [node for node in graph.node if any(name in values for name in node.output)]


def _unique(name: str, taken: set[str]) -> str:
    others = (f"{name}_{number}" for number in itertools.count(1))
    found = next(each for each in itertools.chain([name], others) if each not in taken)
    taken.add(found)
    return found


def _refusal(what: str, refusals: Mapping[str, list[str]], failures: list[str]) -> str:
    def where(names: list[str]) -> str:
        more = f" and {count(len(names) - _MOST_NAMED, 'other')}" * (len(names) > _MOST_NAMED)
        return ", ".join(map(show, names[:_MOST_NAMED])) + more

    if not refusals:
        return f"{what} does not work with its inputs' shapes and types. At {failures[0]}"
    lacks = (f"{lack}, at {where(names)}" for lack, names in refusals.items())
    return f"{what} has what cannot be imported: {'; '.join(lacks)}."
