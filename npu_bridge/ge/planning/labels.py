"""Along which axes an op can be split, in the manner of an einsum.

Axes with one label are split together. None marks an axis that must stay whole. A label that no
output has is summed over, so that each rank gets a term of the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.facts import names

Sizes = tuple[int, ...]
Axes = Sequence[Hashable]


class Labels(NamedTuple):
    #: Inputs past the end, and those with no labels, are not split.
    inputs: Sequence[Axes]
    outputs: Sequence[Axes]


class LabelledOp(NamedTuple):
    node: tf.NodeDef
    inputs: list[Sizes]
    outputs: list[Sizes]
    #: Gives an input's value as a flat list, or raises LookupError if it is not a constant.
    constant: Callable[[int], list[int]]

    def attr(self, name: str, field: str, default: Any = 0) -> Any:
        return getattr(self.node.attr[name], field) if name in self.node.attr else default


PRODUCTS = names("BatchMatMul Einsum MatMul")
_ELEMENTWISE = names("""
    Abs Acos Add AddN Asin Atan Atan2 Cast Ceil ClipByValue Cos Cosh Div DivNoNan Elu Equal Erf Erfc
    Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity IsFinite IsInf IsNan LeakyRelu
    Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul MulNoNan Neg
    NotEqual OnesLike Pow PreventGradient RealDiv Reciprocal Relu Relu6 Rint Round Rsqrt Selu
    Sigmoid Sign Sin Sinh Snapshot Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub
    Tan Tanh Xdivy Xlogy ZerosLike
""")
_BY_IMAGE = names("""
    AvgPool AvgPool3D Conv2D Conv3D DepthToSpace DepthwiseConv2dNative LRN MaxPool MaxPool3D
    ResizeBilinear ResizeNearestNeighbor SpaceToDepth
""")


def labels_of(op: LabelledOp) -> Labels | None:
    """Label an op's axes, or return None if it must have its inputs whole."""
    rule = _RULES.get(facts.family(op.node.op))
    try:
        return rule(op) if rule else None
    except LookupError:
        return None


def product_labels(node: tf.NodeDef, shapes: Sequence[Sizes]) -> Labels | None:
    if node.op == "Einsum":
        terms, _, result = node.attr["equation"].s.decode().replace("...", ".").partition("->")
        operands = terms.split(",")
    else:
        flags = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
        flip_a, flip_b = (name in node.attr and node.attr[name].b for name in flags)
        operands, result = [".km" if flip_a else ".mk", ".nk" if flip_b else ".kn"], ".mn"
    # Each dot stands for broadcast axes, which are numbered from the right.
    spans = [
        len(shape) - len(t.replace(".", "")) for t, shape in zip(operands, shapes, strict=True)
    ]
    if min(spans) < 0 or any(len(set(term)) < len(term) for term in (*operands, result)):
        return None

    def expand(term: str, span: int) -> list[Hashable]:
        return [axis for c in term for axis in (range(-span, 0) if c == "." else [c])]

    inputs = list(map(_unless_one, map(expand, operands, spans), shapes))
    return Labels(inputs, [expand(result, max(spans))])


def _unless_one(axes: Axes, shape: Sizes) -> list[Hashable]:
    """Drop the labels of axes of one element, which may be broadcast and cannot be split."""
    return [None if size == 1 else axis for axis, size in zip(axes, shape, strict=True)]


def _all_but(rank: int, *whole: int) -> list[Hashable]:
    kept = {axis % rank for axis in whole}
    return [None if axis in kept else axis for axis in range(rank)]


def _elementwise(op: LabelledOp) -> Labels:
    inputs = [_unless_one(range(-len(shape), 0), shape) for shape in op.inputs]
    return Labels(inputs, [range(-len(op.outputs[0]), 0)])


def _select(op: LabelledOp) -> Labels:
    labels = _elementwise(op)
    if op.node.op == "Select" and len(op.inputs[0]) == 1:  # It then chooses whole rows.
        return Labels([labels.inputs[1][:1], *labels.inputs[1:]], labels.outputs)
    return labels


def _bias_add(op: LabelledOp) -> Labels:
    axes = range(len(op.inputs[0]))
    return Labels([axes, [axes[1 if op.attr("data_format", "s") == b"NCHW" else -1]]], [axes])


def _by_image(op: LabelledOp) -> Labels | None:
    if op.node.op == "MaxPoolV2" or op.inputs[0][0] != op.outputs[0][0]:
        return None
    return Labels([[0, *[None] * (len(op.inputs[0]) - 1)]], [[0]])


def _batch_norm(op: LabelledOp) -> Labels:
    """Label a batch norm. Keras's layer norm is one in training, whose channels are the rows."""
    axes: list[Hashable] = [None] * len(op.inputs[0])
    axes[1 if op.attr("data_format", "s") in (b"NCHW", b"NCDHW") else -1] = "channel"
    if not op.attr("is_training", "b", True):
        axes[0] = "image"
    vectors = [() if shape == (0,) else ["channel"] for shape in op.inputs[1:]]
    return Labels([axes, *vectors], [axes, *[["channel"]] * 4])


def _softmax(op: LabelledOp) -> Labels:
    axes = _all_but(len(op.inputs[0]), -1)
    return Labels([axes], [axes])


def _reduction(op: LabelledOp) -> Labels:
    rank = len(op.inputs[0])
    axes = _all_but(rank, *op.constant(1))
    kept = axes if op.attr("keep_dims", "b") else [axis for axis in axes if axis is not None]
    return Labels([range(rank) if op.node.op == "Sum" else axes], [kept])


def _transpose(op: LabelledOp) -> Labels:
    rank = len(op.inputs[0])
    return Labels([range(rank)], [[axis % rank for axis in op.constant(1)]])


def reshape_labels(shape: Sizes) -> list[Hashable]:
    """Label each axis by the number of elements before it, which a reshape keeps."""
    return _unless_one([math.prod(shape[:axis]) for axis in range(len(shape))], shape)


def _reshape(op: LabelledOp) -> Labels | None:
    if math.prod(op.inputs[0]) != math.prod(op.outputs[0]):
        return None
    before, after = reshape_labels(op.inputs[0]), reshape_labels(op.outputs[0])
    return Labels([[label if label in after else None for label in before]], [after])


def _with_new_axis(rank: int, position: int) -> list[Hashable]:
    position %= rank + 1
    return [*range(position), None, *range(position, rank)]


def _expand_dims(op: LabelledOp) -> Labels:
    rank = len(op.inputs[0])
    return Labels([range(rank)], [_with_new_axis(rank, op.constant(1)[0])])


def _pack(op: LabelledOp) -> Labels:
    rank = len(op.inputs[0])
    return Labels([range(rank)] * len(op.inputs), [_with_new_axis(rank, op.attr("axis", "i"))])


def _one_hot(op: LabelledOp) -> Labels:
    rank = len(op.inputs[0])
    return Labels([range(rank)], [_with_new_axis(rank, op.attr("axis", "i", -1))])


def _dropping(op: LabelledOp) -> Labels | None:
    if op.node.op == "Unpack":
        dropped = [op.attr("axis", "i")]
    elif "squeeze_dims" not in op.node.attr or not (dropped := op.attr("squeeze_dims", "list").i):
        return None  # It would also squeeze a share of one row.
    axes = _all_but(len(op.inputs[0]), *dropped)
    return Labels([axes], [[axis for axis in axes if axis is not None]] * len(op.outputs))


def _concat(op: LabelledOp) -> Labels | None:
    if op.node.op != "ConcatV2":
        return None
    count = len(op.inputs) - 1
    axes = _all_but(len(op.outputs[0]), *op.constant(count))
    return Labels([axes] * count, [axes])


def _split(op: LabelledOp) -> Labels:
    is_first = op.node.op == "SplitV"
    axes = _all_but(len(op.outputs[0]), *op.constant(2 if is_first else 0))
    return Labels([axes] if is_first else [(), axes], [axes] * len(op.outputs))


def _pad(op: LabelledOp) -> Labels:
    padded = [index // 2 for index, amount in enumerate(op.constant(1)) if amount]
    axes = _all_but(len(op.inputs[0]), *padded)
    return Labels([axes], [axes])


def _gather(op: LabelledOp) -> Labels | None:
    if op.attr("batch_dims", "i"):
        return None
    rank = len(op.inputs[0])
    axis = op.constant(2)[0] % rank if op.node.op == "GatherV2" else 0
    table, indices = _all_but(rank, axis), range(-len(op.inputs[1]), 0)
    return Labels([table, indices], [[*table[:axis], *indices, *table[axis + 1 :]]])


def _slice(op: LabelledOp) -> Labels:
    bounds = enumerate(zip(op.constant(1), op.constant(2), strict=True))
    axes = [axis if (begin, size) == (0, -1) else None for axis, (begin, size) in bounds]
    return Labels([axes], [axes])


def _strided_slice(op: LabelledOp) -> Labels:
    """Label the axes that are taken whole, as by ``:`` or ``...``."""
    strides, rank = op.constant(3), len(op.inputs[0])
    masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    specs = [[op.attr(f"{m}_mask", "i") >> i & 1 for m in masks] for i in range(len(strides))]
    spanned = rank - sum(not (ellipsis or new) for ellipsis, new, *_ in specs)
    before: list[Hashable] = []
    after: list[Hashable] = []
    for (ellipsis, new, shrink, begin, end), stride in zip(specs, strides, strict=True):
        axis = len(before)
        if ellipsis:
            before += range(axis, axis + spanned)
            after += range(axis, axis + spanned)
        elif new:
            after.append(None)
        elif shrink:
            before.append(None)
        else:
            before.append(axis if begin and end and stride == 1 else None)
            after.append(before[-1])
    rest = range(len(before), rank)
    return Labels([[*before, *rest]], [[*after, *rest]])


_RULES: dict[str, Callable[[LabelledOp], Labels | None]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(PRODUCTS, lambda op: product_labels(op.node, op.inputs)),
    **dict.fromkeys(_BY_IMAGE, _by_image),
    **dict.fromkeys(names("All Any ArgMax ArgMin Max Mean Min Prod Sum"), _reduction),
    **dict.fromkeys(names("LogSoftmax Softmax"), _softmax),
    **dict.fromkeys(names("Split SplitV"), _split),
    **dict.fromkeys(names("Squeeze Unpack"), _dropping),
    **dict.fromkeys(names("MirrorPad Pad"), _pad),
    "BiasAdd": _bias_add,
    "Concat": _concat,
    "ExpandDims": _expand_dims,
    "FusedBatchNorm": _batch_norm,
    "Gather": _gather,
    "OneHot": _one_hot,
    "Pack": _pack,
    "Reshape": _reshape,
    "Select": _select,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Transpose": _transpose,
}
