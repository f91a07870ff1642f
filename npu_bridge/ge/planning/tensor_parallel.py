"""Splits weights: a matrix by its columns and the next by its rows, an embedding by its columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.nodes import VARIABLE_OPS, data_inputs, make_const, node_name
from npu_bridge.ge.planning.draft import Known
from npu_bridge.ge.planning.labels import PRODUCTS, Labels, Op
from npu_bridge.ge.planning.shares import Groups, Split
from npu_bridge.ge.planning.spreading import Choice, Spreader
from npu_bridge.ge.program import altered
from npu_bridge.ge.variables import sliced

#: A weight is still one after these, since a slice can be taken before them instead.
_KEEPS_WEIGHT = ("Cast", "Identity", "ReadVariableOp", "Transpose")


class TensorSpreader(Spreader):
    direction = "rank"

    def __init__(self, known: Known, count: int) -> None:
        super().__init__(known, count)
        #: The axis along which a stored weight was first split. Its other users follow that.
        self._axes: dict[str, int] = {}

    def choices(self, op: Op, labels: Labels) -> Iterator[Choice]:
        sources, family = data_inputs(op.node), op_lists.family(op.node.op)
        # What has been gathered is not split again, or each op of a norm would gather anew.
        for source in sources:
            is_embedding = op_lists.family(self.program.nodes[node_name(source)].op) == "Gather"
            if self.is_whole(source) or is_embedding:
                self.offered.pop(source, None)
        inherited = list(super().choices(op, labels))
        positions = [1, 0] if family in PRODUCTS else [0] if family == "Gather" else []
        for position in positions:
            if position < len(sources) and len(op.inputs[position]) >= 2:
                splits = list(self._of_weight(op, labels, position))
                own = {label for label, _ in splits}
                yield from (choice for choice in inherited if choice.label in own)
                yield from splits
        yield from inherited

    def cut(self, tensor: str, split: Split, user: str) -> list[str]:
        origin = self._origin(tensor, split.axis)
        if origin is None:
            return super().cut(tensor, split, user)
        self._axes.setdefault(*origin)
        node = self.program.nodes[node_name(tensor)]
        if not node.input:
            return self._slices(node, split)
        axis = self.constant(node.input[1])[split.axis] if node.op == "Transpose" else split.axis
        whole, is_floating = self.draft.tensors.of(tensor), node.name in self.structure.floating
        shares = []
        for rank, source in enumerate(self.share(node.input[0], split._replace(axis=axis), user)):
            copy = altered(node, [source, *node.input[1:]], self.draft.name_for(node.op))
            place = None if is_floating else self.place(user, rank)
            shares.append(self.draft.add(copy, [self.shares.info(whole, split, rank)], place))
        return shares

    def _of_weight(self, op: Op, labels: Labels, position: int) -> Iterator[Choice]:
        """Columns come before rows: their results need no collective."""
        source, ranked = op.node.input[position], []
        for axis, label in enumerate(labels.inputs[position]):
            origin, size = self._origin(source, axis), op.inputs[position][axis]
            if origin is not None and label is not None and size >= self.count:
                differs = self._axes.get(origin[0], origin[1]) != origin[1]
                groups = Groups.fixed(size if size % self.count else self.count)
                ranked.append(
                    (differs, label not in labels.outputs[0], axis, Choice(label, groups))
                )
        return (choice for *_, choice in sorted(ranked))

    def _origin(self, tensor: str, axis: int) -> tuple[str, int] | None:
        """The stored weight that `tensor` is, if it is one, and which of its axes `axis` is."""
        node = self.program.nodes[node_name(tensor)]
        while node.op in _KEEPS_WEIGHT and len(node.input) == len(data_inputs(node)):
            if node.op == "Transpose":
                if self.program.nodes[node_name(node.input[1])].op != "Const":
                    return None
                axis = self.constant(node.input[1])[axis]
            node = self.program.nodes[node_name(node.input[0])]
        if (
            node.op in VARIABLE_OPS
            and not tf.TensorShape(node.attr["shape"].shape).is_fully_defined()
        ):
            return None
        is_stored = (node.op in VARIABLE_OPS or node.op == "Const") and not node.input
        return (node.name, axis) if is_stored else None

    def _slices(self, node: tf.NodeDef, split: Split) -> list[str]:
        value = tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None
        size = (tf.TensorShape(node.attr["shape"].shape) if value is None else value.shape)[
            split.axis
        ]
        sizes = [self.shares.size(int(size), split.groups.planned, r) for r in range(self.count)]
        [whole], shares = self.draft.tensors.outputs[node.name], []
        for rank, (start, stop) in enumerate(itertools.pairwise([0, *itertools.accumulate(sizes)])):
            name = f"{node.name}/npu_axis_{split.axis}_from_{start}_to_{stop}"
            if value is None:
                piece = sliced(node, name, split.axis, start, stop)
            else:
                piece = make_const(
                    name, np.take(value, range(start, stop), split.axis), whole.dtype
                )
            info = whole if node.op == "VarHandleOp" else self.shares.info(whole, split, rank)
            shares.append(self.draft.add(piece, [info._replace(dtype=whole.dtype)], None))
        return shares
