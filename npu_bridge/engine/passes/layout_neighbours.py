"""Keeps tensors channels-last from one channels-first convolution to the next.

A node whose input has just been transposed back is put between transposes too. TensorFlow's
optimizer then cancels each inverse pair, unless the tensor between the two is fed or fetched.
"""

from __future__ import annotations

import itertools

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes import layout
from npu_bridge.engine.passes.layout import each
from npu_bridge.engine.passes.precision.lowering import RAW
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.passes.transposes import (
    Operands,
    between_transposes,
    constant_order,
    inner_name,
    order_to_first,
)
from npu_bridge.graph import facts, imported
from npu_bridge.graph.dataflow import Dataflow
from npu_bridge.graph.inlined import InlinedGraph, is_boundary, prefix_of
from npu_bridge.graph.nodes import (
    OWN_MARK,
    altered,
    data_inputs,
    make_node,
    node_name,
    split_input,
    tensor_name,
)

_WITH_FORMAT = {
    **each(Operands(), "BiasAdd FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"),
    **each(Operands((0, 1), statistics=(3, 4)), "FusedBatchNormGrad FusedBatchNormGradV2"),
    "FusedBatchNormGradV3": Operands((0, 1), statistics=(3, 4, 5)),
    "BiasAddGrad": Operands(image_results=()),
}
_WITH_SIZES = {
    **each(Operands(vectors=(1,)), "Pad PadV2 MirrorPad"),
    "Slice": Operands(vectors=(1, 2)),
}
_ELEMENTWISE = facts.Ops(
    "Identity StopGradient Cast Neg Abs Square Sqrt Rsqrt Exp Relu Relu6 LeakyRelu Elu Selu "
    "Softplus Sigmoid Tanh Erf ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad "
    "SigmoidGrad TanhGrad AddN Add AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference"
)
#: What the precision pass puts around an op.
_ROUNDINGS = facts.Ops("NpuRound NpuClamp Cast")


class TransposedRanks(Dataflow[int]):
    """The rank of each tensor that is the transpose of a channels-last one. 0 for the others."""

    def __init__(self, inlined: InlinedGraph) -> None:
        super().__init__(inlined)
        #: The nodes to put between transposes, each with its rank.
        self.neighbours: dict[str, tuple[Operands, int]] = {}

    def catch_up(self) -> None:
        if len(self._values) < len(self.inlined.nodes):
            self.extend([*itertools.islice(self.inlined.nodes.values(), len(self._values), None)])

    def of_operand(self, source: str) -> int:
        """Give the value for a tensor of the user's or its unrounded form, and 0 for a helper."""
        name, index = split_input(source)
        tensor = f"{name.removesuffix(RAW)}:{index}"
        rank = self.get(tensor, 0)
        return rank if rank and self._rank(tensor) == rank else 0

    def _transfer(self, node: tf.NodeDef, inputs: list[int]) -> tuple[int, ...]:
        if layout.is_channels_first(node):
            return (len(node.attr["data_format"].s) if layout.OPS[node.op].image_results else 0,)
        if node.op == "Transpose" and imported.is_imported(node.name):  # As at the end of a Conv.
            order = constant_order(node, self.inlined)
            return (len(order) if order == order_to_first(len(order)) else 0,)
        if not any(inputs) or is_boundary(node) or node.name in self.inlined.frames:
            return (0,)
        if node.op == "IdentityN":  # The optimizer removes an imported node's entry.
            return tuple(inputs) if imported.entry_of(node) else (0,)
        rank = max(inputs)
        operands = self._operands(node, inputs, rank)
        if operands is None or not any(inputs[position] for position in operands.images):
            return (0,)
        short = dict(operands.short)
        if any(self._rank(node.input[i]) != rank - short.get(i, 0) for i in operands.images):
            return (0,)
        self.neighbours[node.name] = operands, rank
        return (rank if operands.image_results else 0, 0)

    def _join(self, first: int, second: int) -> int:
        return first if first == second else 0

    def _operands(self, node: tf.NodeDef, inputs: list[int], rank: int) -> Operands | None:
        if node.op in _WITH_FORMAT:
            return _WITH_FORMAT[node.op] if layout.has_channels_first_format(node) else None
        if node.op in _ELEMENTWISE:
            ranks = dict(enumerate(map(self._rank, data_inputs(node))))
            short = tuple((i, rank - r) for i, r in ranks.items() if r and r < rank)
            return Operands(tuple(i for i, r in ranks.items() if r != 0), short=short)
        if node.op in ("Shape", "ShapeN"):
            images = tuple(i for i, r in enumerate(inputs) if r == rank)
            return Operands(images, image_results=(), vector_results=images)
        if node.op == "ConcatV2":
            return Operands(tuple(range(len(inputs) - 1)), axes=(len(inputs) - 1,))
        if node.op in ("Sum", "Mean") and self.inlined.schema.attr(node, "keep_dims").b:
            # In 16 bits, another order of a long sum can give quite another result.
            return Operands(axes=(1,)) if tf.as_dtype(node.attr["T"].type).size > 2 else None
        if node.op == "Reshape" and self._ends_gradient_of_broadcast(node):
            return Operands(vectors=(1,)) if self._rank(node.name) == rank else None
        return _WITH_SIZES.get(node.op)

    def _ends_gradient_of_broadcast(self, reshape: tf.NodeDef) -> bool:
        """Whether it gives a sum over broadcast axes the operand's shape, and so moves nothing."""
        total = self.inlined.nodes[node_name(reshape.input[0])]
        if total.op != "Sum":
            return False
        name, index = split_input(total.input[1])
        axes, shape = self.inlined.nodes[name], tensor_name(reshape.input[1])
        return axes.op == "BroadcastGradientArgs" and tensor_name(axes.input[index]) == shape

    def _rank(self, source: str) -> int | None:
        """Give the rank that a tensor has even when it is fed, if that is known."""
        if prefix_of(source):  # A function's tensors have no static shapes, and cannot be fed.
            return self.get(source, 0) or None
        graph = self.inlined.schema.graph
        rank: int | None = graph.get_tensor_by_name(tensor_name(source)).shape.rank
        return rank


class Neighbours:
    def __init__(self) -> None:
        self._ranks: TransposedRanks | None = None

    def __call__(self, node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
        ranks = self._ranks = self._ranks or TransposedRanks(scope.inlined)
        ranks.catch_up()
        if node.op == "NoOp":
            return [altered(node, (_awaited(source, scope, ranks) for source in node.input))]
        name = scope.prefix + node.name.removesuffix(RAW)
        if name in ranks.neighbours and node.op == scope.inlined.nodes[name].op:
            return between_transposes(node, scope, *ranks.neighbours[name])
        is_wait = node.op == "Print" and OWN_MARK in node.name  # See Scope.as_read_by.
        if (is_wait or node.op in _ROUNDINGS) and not scope.is_in_loop(node.name):
            found = [ranks.of_operand(scope.prefix + source) for source in data_inputs(node)]
            rank = max(found[is_wait:], default=0)
            images = tuple(i for i in range(is_wait, len(found)) if found[i] == rank)
            if rank:
                operands = Operands(images, image_results=() if is_wait else (0,))
                return between_transposes(node, scope, operands, rank)
        if _has_several_outputs(name, ranks):  # A gate may wait for this name.
            waits = dict.fromkeys(f"^{node_name(source)}" for source in node.input)
            return [node, make_node(inner_name(node.name), "NoOp", waits)]
        return [node]


def _has_several_outputs(name: str, ranks: TransposedRanks) -> bool:
    inlined = ranks.inlined
    return name in ranks.neighbours and len(inlined.schema.output_types(inlined.nodes[name])) > 1


def _awaited(source: str, scope: Scope, ranks: TransposedRanks) -> str:
    """Have a gate wait for the op itself. The optimizer keeps an ``IdentityN`` that is awaited."""
    name = scope.prefix + node_name(source).removesuffix(RAW)
    return inner_name(source) if _has_several_outputs(name, ranks) else source
