"""Splits weights: a matrix by its columns and the next by its rows, an embedding by its columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.builder import TypedProgram
from npu_bridge.ge.planning.labels import PRODUCTS, LabelledOp, Labels, Sizes, reshape_labels
from npu_bridge.ge.planning.partitioning import Partitioner, SplitChoice
from npu_bridge.ge.planning.shares import Groups, Split
from npu_bridge.ge.variables import sliced
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import altered, data_inputs, make_const, node_name

#: An embedding of positions is read with a slice.
_LOOKUPS = facts.names("Gather Slice StridedSlice")


class _Origin(NamedTuple):
    """The axis of a stored weight that an axis of a tensor comes from."""

    name: str
    axis: int
    #: The most groups that it can be split into, all the way from there.
    size: int


class TensorPartitioner(Partitioner):
    direction = "rank"

    def __init__(self, typed: TypedProgram, count: int) -> None:
        super().__init__(typed, count)
        #: The axis along which a stored weight was first split. Its other users follow that.
        self._axes: dict[str, int] = {}

    def choices(self, op: LabelledOp, labels: Labels) -> Iterator[SplitChoice]:
        sources, family = data_inputs(op.node), facts.family(op.node.op)
        # What has been gathered is not split again, or each op of a norm would gather anew.
        for source in sources:
            is_embedding = facts.family(self.program.nodes[node_name(source)].op) == "Gather"
            if self.is_whole(source) or is_embedding:
                self.offered.pop(source, None)
        inherited = list(super().choices(op, labels))
        positions = [1, 0] if family in PRODUCTS else [0] if family in _LOOKUPS else []
        for position in positions:
            if position < len(sources) and len(op.inputs[position]) >= 2:
                splits = list(self._of_weight(op, labels, position))
                own = {label for label, _ in splits}
                yield from (choice for choice in inherited if choice.label in own)
                yield from splits
        yield from inherited

    def cut(self, tensor: str, split: Split, user: str) -> list[str]:
        origin = self._origin(tensor, split.axis)
        if origin is None or origin.size % split.groups.planned:
            return super().cut(tensor, split, user)
        self._axes.setdefault(origin.name, origin.axis)
        node = self.program.nodes[node_name(tensor)]
        if not node.input:
            return self._slices(node, split, origin.size)
        axis = self._axis_before(node, split.axis)
        assert axis is not None
        whole, is_floating = self.builder.tensors.of(tensor), node.name in self.structure.floating
        shares = []
        for rank, source in enumerate(self.share(node.input[0], split._replace(axis=axis), user)):
            info, others = self.shares.info(whole, split, rank), node.input[1:]
            if node.op == "Reshape":
                others = [
                    self.builder.constant(info.shape, self.builder.tensors.of(others[0]).dtype)
                ]
            copy = altered(node, [source, *others], self.builder.name_for(node.op))
            shard = None if is_floating else self.shard(user, rank)
            shares.append(self.builder.add(copy, [info], shard))
        return shares

    def _of_weight(self, op: LabelledOp, labels: Labels, position: int) -> Iterator[SplitChoice]:
        """Yield the ways to split a weight. Columns come first, as they need no collective."""
        source, ranked = op.node.input[position], []
        for axis, label in enumerate(labels.inputs[position]):
            origin = self._origin(source, axis)
            if origin is not None and label is not None and origin.size >= self.count:
                differs = self._axes.get(origin.name, origin.axis) != origin.axis
                groups = Groups.fixed(origin.size if origin.size % self.count else self.count)
                is_row = label not in labels.outputs[0]
                ranked.append((differs, is_row, axis, SplitChoice(label, groups)))
        return (choice for *_, choice in sorted(ranked))

    def _origin(self, tensor: str, axis: int) -> _Origin | None:
        """Trace an axis of `tensor` back to a stored weight, or return None if it is not one."""
        node, size = self.program.nodes[node_name(tensor)], 0
        while (shape := self._shape(node)) is not None:
            size = math.gcd(size, shape[axis])
            if not node.input:
                is_stored = node.op in facts.VARIABLES or node.op == "Const"
                return _Origin(node.name, axis, size) if is_stored else None
            if (before := self._axis_before(node, axis)) is None:
                break
            node, axis = self.program.nodes[node_name(node.input[0])], before
        return None

    def _axis_before(self, node: tf.NodeDef, axis: int) -> int | None:
        """Return the input's axis that becomes `axis`, if a slice can be taken there instead."""
        if len(node.input) > len(data_inputs(node)):
            return None
        if node.op == "Transpose" and self.program.nodes[node_name(node.input[1])].op == "Const":
            return self.constant(node.input[1])[axis]
        if node.op == "Reshape":
            source = self.program.nodes[node_name(node.input[0])]
            before, after = (reshape_labels(self._shape(n) or ()) for n in (source, node))
            return before.index(after[axis]) if after[axis] and after[axis] in before else None
        return axis if node.op in ("Cast", "Identity", "ReadVariableOp") else None

    def _shape(self, node: tf.NodeDef) -> Sizes | None:
        """Return the shape of a node's one result or of its variable, if it is fully known."""
        outputs = self.builder.tensors.outputs[node.name]
        if node.op in facts.VARIABLES:
            shape = tf.TensorShape(node.attr["shape"].shape)
        else:
            shape = tf.TensorShape(outputs[0].shape if len(outputs) == 1 else None)
        return tuple(shape) if shape.is_fully_defined() else None

    def _slices(self, node: tf.NodeDef, split: Split, size: int) -> list[str]:
        value = tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None
        sizes = [self.shares.size(size, split.groups.planned, rank) for rank in range(self.count)]
        [whole], shares = self.builder.tensors.outputs[node.name], []
        for rank, (start, stop) in enumerate(itertools.pairwise([0, *itertools.accumulate(sizes)])):
            name = f"{node.name}/npu_axis_{split.axis}_from_{start}_to_{stop}"
            if value is None:
                piece = sliced(node, name, split.axis, start, stop)
            else:
                piece = make_const(
                    name, np.take(value, range(start, stop), split.axis), whole.dtype
                )
            info = whole if node.op == "VarHandleOp" else self.shares.info(whole, split, rank)
            shares.append(self.builder.add(piece, [info._replace(dtype=whole.dtype)], None))
        return shares
