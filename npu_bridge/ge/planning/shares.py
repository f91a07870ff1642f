"""How an axis is divided among ranks, and the nodes that cut, join and reshape the shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.builder import ProgramBuilder, fixed_info
from npu_bridge.ge.program import Shard
from npu_bridge.ge.tensors import TensorInfo
from npu_bridge.graph.nodes import make_node
from npu_bridge.models.model import Shape

_SCALAR = fixed_info(tf.int32, ())


class Groups(NamedTuple):
    """The equal groups that make up an axis, such as a batch's rows. Ranks get whole ones."""

    #: None if only a run will tell. The scalar `tensor` then holds the number.
    number: int | None
    planned: int
    probed: int
    tensor: str = ""

    @classmethod
    def fixed(cls, count: int) -> Groups:
        return cls(count, count, count)


class Split(NamedTuple):
    axis: int
    groups: Groups


class Shares:
    def __init__(self, builder: ProgramBuilder, ranks: int) -> None:
        self._builder, self._ranks = builder, ranks

    def size(self, whole: int, groups: int, rank: int) -> int:
        """Return a rank's size of an axis. If it is uneven, the first ranks get one group more."""
        return whole // groups * ((groups + self._ranks - 1 - rank) // self._ranks)

    def info(self, whole: TensorInfo, split: Split, rank: int) -> TensorInfo:
        def share(shape: Shape, groups: int | None) -> Shape:
            if shape is None:
                return None
            size = shape[split.axis]
            size = None if size is None or groups is None else self.size(size, groups, rank)
            return (*shape[: split.axis], size, *shape[split.axis + 1 :])

        return TensorInfo(whole.dtype.base_dtype, *map(share, whole[1:], split.groups[:3]))

    def cut(self, tensor: str, split: Split, rank: int, shard: Shard) -> str:
        """Cut out one rank's share of a tensor that it has whole."""
        builder, whole = self._builder, self._builder.tensors.of(tensor)
        infos = [self.info(whole, split, other) for other in range(self._ranks)]
        sizes = [info.shape and info.shape[split.axis] for info in infos]
        if None in sizes:
            size = self.size_along(tensor, split.axis, shard)
            lengths = self._shares_of(size, split.groups, list(range(self._ranks)), shard)
        else:
            lengths = builder.constant(sizes)
        inputs = [tensor, lengths, builder.constant(split.axis)]
        attrs = {"T": infos[0].dtype, "Tlen": tf.int32, "num_split": self._ranks}
        node = make_node(builder.name_for("share"), "SplitV", inputs, **attrs)
        builder.add(node, infos, shard)
        return f"{node.name}:{rank}"

    def all_gather(self, shares: Sequence[str], axis: int, whole: TensorInfo, shard: Shard) -> str:
        inputs = [*shares, self._builder.constant(axis)]
        return self._builder.op("ConcatV2", inputs, whole, shard, N=len(shares), Tidx=tf.int32)

    def all_reduce(self, terms: Sequence[str], shard: Shard) -> str:
        return self._builder.op(
            "AddN", terms, self._builder.tensors.of(terms[0]), shard, N=len(terms)
        )

    def size_along(self, tensor: str, axis: int, shard: Shard) -> str:
        builder, info = self._builder, self._builder.tensors.of(tensor)
        vector = fixed_info(tf.int32, [len(info.probed or ())])
        shape = builder.op("Shape", [tensor], vector, shard, T=info.dtype.base_dtype)
        inputs = [shape, builder.constant(axis), builder.constant(0)]
        types = dict.fromkeys(("Tparams", "Tindices", "Taxis"), tf.int32)
        node = make_node(builder.name_for("size"), "GatherV2", inputs, **types)
        return builder.add(node, [_SCALAR], shard)

    def whole_shape(self, shapes: Sequence[str], axis: int, rank: int, shard: Shard) -> str:
        """Compute the shape of a tensor, from the shapes of its shares."""
        return self._at(axis, self.all_reduce(shapes, shard), shapes[rank], shard)

    def shape_of_share(
        self, shape: str, whole: TensorInfo, split: Split, rank: int, shard: Shard
    ) -> str:
        """Compute the int32 shape to which a rank reshapes its share, if the whole gets `shape`."""
        builder, sizes = self._builder, self.info(whole, split, rank).shape
        if sizes is not None and sizes.count(None) <= 1:
            return builder.constant([-1 if size is None else size for size in sizes])
        vector = fixed_info(tf.int32, [len(whole.probed or ())])
        types = {"SrcT": builder.tensors.of(shape).dtype, "DstT": tf.int32}
        shape = builder.add(
            make_node(builder.name_for("Cast"), "Cast", [shape], **types), [vector], shard
        )
        share = self._shares_of(shape, split.groups, [rank] * vector.elements, shard)
        flags = vector._replace(dtype=tf.bool)
        is_left_open = builder.op("Less", [shape, builder.constant(0)], flags, shard, T=tf.int32)
        share = builder.op("SelectV2", [is_left_open, shape, share], vector, shard)
        return self._at(split.axis, share, shape, shard)

    def _at(self, axis: int, chosen: str, others: str, shard: Shard) -> str:
        vector = self._builder.tensors.of(others)
        mask = self._builder.constant([i == axis for i in range(vector.elements)], tf.bool)
        return self._builder.op("SelectV2", [mask, chosen, others], vector, shard)

    def _shares_of(self, size: str, groups: Groups, ranks: list[int], shard: Shard) -> str:
        """Add the nodes that do what `size` does, for each of `ranks`."""
        builder, vector = self._builder, fixed_info(tf.int32, [len(ranks)])
        count = groups.tensor or builder.constant(groups.number)
        spare = builder.constant([self._ranks - 1 - rank for rank in ranks])
        rounded_up = builder.op("AddV2", [count, spare], vector, shard)
        own = builder.op("FloorDiv", [rounded_up, builder.constant(self._ranks)], vector, shard)
        nonzero = builder.op("Maximum", [count, builder.constant(1)], _SCALAR, shard)
        each = builder.op("FloorDiv", [size, nonzero], builder.tensors.of(size), shard)
        return builder.op("Mul", [each, own], vector, shard)
