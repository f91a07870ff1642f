"""How an axis is divided among ranks, and the nodes that cut, join and reshape the shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.draft import Draft, fixed_info
from npu_bridge.ge.program import Shard
from npu_bridge.ge.tensors import TensorInfo
from npu_bridge.graph.nodes import make_node
from npu_bridge.models.model import Shape

_SCALAR = fixed_info(tf.int32, ())


class Groups(NamedTuple):
    """An axis is this many equal groups, such as the rows of a batch. Ranks get whole ones."""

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
    def __init__(self, draft: Draft, ranks: int) -> None:
        self._draft, self._ranks = draft, ranks

    def size(self, whole: int, groups: int, rank: int) -> int:
        """Where they do not come out even, the first ranks get one group more."""
        return whole // groups * ((groups + self._ranks - 1 - rank) // self._ranks)

    def info(self, whole: TensorInfo, split: Split, rank: int) -> TensorInfo:
        def share(shape: Shape, groups: int | None) -> Shape:
            if shape is None:
                return None
            size = shape[split.axis]
            size = None if size is None or groups is None else self.size(size, groups, rank)
            return (*shape[: split.axis], size, *shape[split.axis + 1 :])

        return TensorInfo(whole.dtype.base_dtype, *map(share, whole[1:], split.groups[:3]))

    def cut(self, tensor: str, split: Split, rank: int, place: Shard) -> str:
        """One rank's share of a tensor that it has whole."""
        draft, whole = self._draft, self._draft.tensors.of(tensor)
        infos = [self.info(whole, split, other) for other in range(self._ranks)]
        sizes = [info.shape and info.shape[split.axis] for info in infos]
        if None in sizes:
            size = self.size_along(tensor, split.axis, place)
            lengths = self._shares_of(size, split.groups, list(range(self._ranks)), place)
        else:
            lengths = draft.constant(sizes)
        inputs = [tensor, lengths, draft.constant(split.axis)]
        attrs = {"T": infos[0].dtype, "Tlen": tf.int32, "num_split": self._ranks}
        node = make_node(draft.name_for("share"), "SplitV", inputs, **attrs)
        draft.add(node, infos, place)
        return f"{node.name}:{rank}"

    def all_gather(self, shares: Sequence[str], axis: int, whole: TensorInfo, place: Shard) -> str:
        inputs = [*shares, self._draft.constant(axis)]
        return self._draft.op("ConcatV2", inputs, whole, place, N=len(shares), Tidx=tf.int32)

    def all_reduce(self, terms: Sequence[str], place: Shard) -> str:
        return self._draft.op("AddN", terms, self._draft.tensors.of(terms[0]), place, N=len(terms))

    def size_along(self, tensor: str, axis: int, place: Shard) -> str:
        draft, info = self._draft, self._draft.tensors.of(tensor)
        vector = fixed_info(tf.int32, [len(info.probed or ())])
        shape = draft.op("Shape", [tensor], vector, place, T=info.dtype.base_dtype)
        inputs = [shape, draft.constant(axis), draft.constant(0)]
        types = dict.fromkeys(("Tparams", "Tindices", "Taxis"), tf.int32)
        node = make_node(draft.name_for("size"), "GatherV2", inputs, **types)
        return draft.add(node, [_SCALAR], place)

    def whole_shape(self, shapes: Sequence[str], axis: int, rank: int, place: Shard) -> str:
        """The shape of a tensor, from the shapes of its shares."""
        return self._at(axis, self.all_reduce(shapes, place), shapes[rank], place)

    def shape_of_share(
        self, shape: str, whole: TensorInfo, split: Split, rank: int, place: Shard
    ) -> str:
        """What a rank reshapes its share to, where the whole would get `shape`. Always int32."""
        draft, sizes = self._draft, self.info(whole, split, rank).shape
        if sizes is not None and sizes.count(None) <= 1:
            return draft.constant([-1 if size is None else size for size in sizes])
        vector = fixed_info(tf.int32, [len(whole.probed or ())])
        types = {"SrcT": draft.tensors.of(shape).dtype, "DstT": tf.int32}
        shape = draft.add(
            make_node(draft.name_for("Cast"), "Cast", [shape], **types), [vector], place
        )
        share = self._shares_of(shape, split.groups, [rank] * vector.elements, place)
        flags = vector._replace(dtype=tf.bool)
        is_left_open = draft.op("Less", [shape, draft.constant(0)], flags, place, T=tf.int32)
        share = draft.op("SelectV2", [is_left_open, shape, share], vector, place)
        return self._at(split.axis, share, shape, place)

    def _at(self, axis: int, chosen: str, others: str, place: Shard) -> str:
        vector = self._draft.tensors.of(others)
        mask = self._draft.constant([i == axis for i in range(vector.elements)], tf.bool)
        return self._draft.op("SelectV2", [mask, chosen, others], vector, place)

    def _shares_of(self, size: str, groups: Groups, ranks: list[int], place: Shard) -> str:
        """The nodes that do what `size` does, for each of `ranks`."""
        draft, vector = self._draft, fixed_info(tf.int32, [len(ranks)])
        count = groups.tensor or draft.constant(groups.number)
        spare = draft.constant([self._ranks - 1 - rank for rank in ranks])
        rounded_up = draft.op("AddV2", [count, spare], vector, place)
        own = draft.op("FloorDiv", [rounded_up, draft.constant(self._ranks)], vector, place)
        nonzero = draft.op("Maximum", [count, draft.constant(1)], _SCALAR, place)
        each = draft.op("FloorDiv", [size, nonzero], draft.tensors.of(size), place)
        return draft.op("Mul", [each, own], vector, place)
