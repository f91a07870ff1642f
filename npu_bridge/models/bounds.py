"""Finds the few tensors to watch in a run, so that no NaN or inf can pass unseen.

Runtimes differ in what ``Relu`` and pooling make of a NaN, so a finite result proves nothing. But
the weights bound each tensor's magnitude, given bounds on those before it. The inputs are watched,
and then one more tensor wherever the bound would no longer rule out an overflow.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.models.flat import origin

#: A run counts only if the magnitudes in all watched tensors sum to no more than this.
LIMIT = 2.0**40
_SAFE = 1e37
#: Past this, a product's input is watched. Watching its output would keep it from being fused.
_SAFE_FACTOR = 1e29
#: The largest constant that is added and then scaled or added to, as a batch norm's mean is.
#: A runtime folds such constants into one, which for larger ones cancels the result's digits.
_LARGEST_OFFSET = 64
_MOST_ELEMENTS = 2.0**40

#: They give some of the values of their first input.
_MOVES = facts.names(
    "BatchToSpaceND DepthToSpace EnsureShape ExpandDims Identity MirrorPad Pad Reshape Slice "
    "SpaceToBatchND SpaceToDepth SplitV Squeeze StopGradient StridedSlice Transpose Unpack"
)
_NO_LARGER = _MOVES | facts.names("Abs Elu Max MaxPool Min Neg Relu")
_AT_MOST = {"Erf": 1.0, "Relu6": 6.0, "Sigmoid": 1.0, "Softmax": 1.0, "Tanh": 1.0}
_PRODUCTS = facts.names("BatchMatMulV2 Conv2D DepthwiseConv2dNative MatMul")
_SUMS = facts.names("Add AddN AddV2 BiasAdd Sub")
_BATCH_NORMS = facts.names("FusedBatchNorm FusedBatchNormV3")
#: No bound on their inputs keeps their results finite, so those are watched.
_UNBOUNDED = facts.names("Exp RealDiv Rsqrt Sqrt")
#: None of these raises for any values.
_COVERED = {*_NO_LARGER, *_AT_MOST, *_PRODUCTS, *_SUMS, *_BATCH_NORMS, *_UNBOUNDED} | facts.names(
    "AvgPool ClipByValue ConcatV2 LeakyRelu Maximum Mean Minimum Mul PadV2 Square "
    "SquaredDifference Sum"
)


class NotCoveredError(Exception):
    """Only TensorFlow may run the model. The text says why."""


def watched_tensors(
    inputs: Sequence[tf.Tensor], ops: Sequence[tf.Operation], constants: Mapping[str, NDArray[Any]]
) -> list[str]:
    """Return the tensors to watch. `ops` are those that see the inputs' values, in order.

    Raises:
        NotCoveredError: An op is of an unknown kind, or its constants are too large.
    """
    bounds = _Bounds(constants)
    for x in inputs:
        bounds.watch(x)
    with np.errstate(all="ignore"):
        for op in ops:
            bounds.add(op)
    return bounds.watched


class _Bounds:
    def __init__(self, constants: Mapping[str, NDArray[Any]]) -> None:
        self._constants = constants
        self._bounds: dict[str, float] = {}
        #: The size of the constants that were added since the last op that is not linear.
        self._offsets: dict[str, Any] = {}
        self.watched: list[str] = []

    def watch(self, tensor: tf.Tensor) -> None:
        if tensor.name not in self.watched:
            self.watched.append(tensor.name)
        self._bounds[tensor.name] = LIMIT

    def add(self, op: tf.Operation) -> None:
        if op.type not in _COVERED or (op.type in _BATCH_NORMS and not _only_normalizes(op)):
            raise NotCoveredError(f"it has the op {shown(op.name)} ({op.type})")
        y = op.outputs[0]
        if _pads_for_pooling(op):  # Perhaps with -inf, which the pooling then drops.
            self._bounds[y.name] = math.inf
            return
        if any(not np.isfinite(self._constants.get(x.name, 0)).all() for x in op.inputs):
            raise NotCoveredError(f"a constant of {shown(op.name)} is not finite")
        if op.type in _PRODUCTS:
            self._watch_inputs(op, _SAFE_FACTOR)
        if not (bound := self._bound(op)) < _SAFE:
            if op.type in _UNBOUNDED or _pads_for_pooling(op.inputs[0].op):
                self.watch(y)
            else:
                self._watch_inputs(op, LIMIT)
                if not (bound := self._bound(op)) < _SAFE:
                    raise NotCoveredError(f"the weights of {shown(op.name)} could overflow")
        if op.type in ("AvgPool", "Mean"):  # Only the sum on the way was larger.
            bound = self._of(op.inputs[0])
        offset = self._offset(op)
        for y in op.outputs if op.type in _MOVES else op.outputs[:1]:
            self._bounds.setdefault(y.name, max(bound, 1.0))
            self._offsets[y.name] = offset

    def _watch_inputs(self, op: tf.Operation, above: float) -> None:
        for x in op.inputs:
            if self._bounds.get(x.name, 0) > above:
                # A runtime would merge these ops into the next, unless their results are needed.
                while x.op.type in ("Identity", "Pad", "Transpose") and x.name not in self.watched:
                    self._bounds[x.name] = LIMIT
                    x = x.op.inputs[0]
                self.watch(x)

    def _constant(self, tensor: tf.Tensor) -> NDArray[Any]:
        if tensor.name not in self._constants:
            raise NotCoveredError(f"{shown(tensor.name)} is not constant")
        return self._constants[tensor.name]

    def _of(self, tensor: tf.Tensor) -> float:
        return self._bounds.get(tensor.name) or _largest(self._constant(tensor))

    def _bound(self, op: tf.Operation) -> float:
        """Bound the op's result, and each partial sum on the way to it."""
        kind, inputs = op.type, list(op.inputs)
        if kind in _NO_LARGER:
            return self._of(inputs[0])
        if kind in _AT_MOST:
            return _AT_MOST[kind]
        if kind in _SUMS:
            return sum(map(self._of, inputs))
        if kind in _PRODUCTS:
            return self._product(op)
        if kind in _BATCH_NORMS:
            gamma, beta, mean = map(self._of, inputs[1:4])
            scale = (1 + gamma) * _largest(1 / self._deviation(op))
            return (self._of(inputs[0]) + mean) * scale + beta
        match kind:
            case "Mul":
                return self._of(inputs[0]) * self._of(inputs[1])
            case "RealDiv" if inputs[1].name in self._constants:
                return self._of(inputs[0]) * _largest(1 / self._constant(inputs[1]))
            case "Square" | "SquaredDifference":
                return sum(map(self._of, inputs)) ** 2
            case "LeakyRelu":
                return self._of(inputs[0]) * (1 + abs(op.get_attr("alpha")))
            case "ClipByValue":
                return sum(map(self._of, inputs[1:]))
            case "Maximum" | "Minimum" if ends := self._clip_ends(op):
                return sum(map(_largest, ends))
            case "ConcatV2" | "Maximum" | "Minimum" | "PadV2":
                return sum(self._of(x) for x in inputs if x.dtype.is_floating)
            case "AvgPool":
                return self._of(inputs[0]) * math.prod(op.get_attr("ksize"))
            case "Mean" | "Sum":
                shape, axes = inputs[0].shape, np.ravel(self._constant(inputs[1]))
                count = tf.TensorShape([shape.dims[int(axis)] for axis in axes]).num_elements()
                return self._of(inputs[0]) * (count or _MOST_ELEMENTS)
        return math.inf

    def _clip_ends(self, op: tf.Operation) -> list[NDArray[Any]]:
        """Return the two constants of a ``Maximum`` and a ``Minimum`` that make one clip."""
        inner = origin(op.inputs[0]).op
        if {op.type, inner.type} != {"Maximum", "Minimum"}:
            return []
        ends = [each.inputs[1].name for each in (op, inner)]
        return [self._constants[end] for end in ends] if set(ends) <= self._constants.keys() else []

    def _product(self, op: tf.Operation) -> float:
        x, weights = op.inputs
        if "MatMul" in op.type:
            terms = max(size or _MOST_ELEMENTS for size in weights.shape.as_list()[-2:])
            return self._of(x) * self._of(weights) * terms
        taps = (0, 1, 2) if op.type == "Conv2D" else (0, 1)
        return self._of(x) * _largest(abs(self._constant(weights)).sum(taps))

    def _deviation(self, op: tf.Operation) -> NDArray[Any]:
        return np.sqrt(self._constant(op.inputs[4]) + op.get_attr("epsilon"))

    def _offset(self, op: tf.Operation) -> Any:
        """Return what a runtime could fold into one constant that is added to the op's result."""
        data = [x for x in op.inputs if x.name in self._bounds]
        before = self._offsets.get(data[0].name, 0.0)
        if op.type in _MOVES or op.type == "Neg":
            return before if op.type == "Identity" else _largest(before)
        others = [self._constants[x.name] for x in op.inputs if x.name in self._constants]
        if len(data) > 1 or not others:
            return 0.0
        if op.node_def.attr["data_format"].s.startswith(b"NC"):
            before, others = _largest(before), [np.array(_largest(other)) for other in others]
        if op.type in _BATCH_NORMS:
            folded = (before + abs(others[2])) / self._deviation(op)
            after = folded * abs(others[0]) + abs(others[1])
            if op.get_attr("data_format") != b"NHWC":
                after = _largest(after)
        elif op.type in _SUMS:
            folded, after = before, before + abs(others[0])
        elif op.type in ("Mul", "RealDiv") and (op.type == "Mul" or data[0] is op.inputs[0]):
            folded = after = before * abs(others[0] if op.type == "Mul" else 1 / others[0])
        else:
            return 0.0
        if not _largest(folded) <= _LARGEST_OFFSET:
            raise NotCoveredError(f"folding the constants of {shown(op.name)} would lose digits")
        return after


def _largest(values: Any) -> float:
    """Return the largest magnitude, or NaN if there is a NaN."""
    return float(np.max(np.abs(values), initial=0))


def _only_normalizes(op: tf.Operation) -> bool:
    return not op.get_attr("is_training") and not any(y.consumers() for y in op.outputs[1:])


def _pads_for_pooling(op: tf.Operation) -> bool:
    if op.type != "PadV2" or tf.get_static_value(op.inputs[2]) != -np.inf:
        return False
    return {user.type for user in op.outputs[0].consumers()} == {"MaxPool"}
