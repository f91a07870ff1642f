"""Partitions a forward program over ranks, by carrying splits from op to op.

Each op is split along an axis that one of its inputs is split along, where its labels allow. If
they do not, its inputs are gathered and every rank runs all of it. So the result is right for any
graph, and only its efficiency depends on what the rules know.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.builder import ProgramBuilder, TypedProgram
from npu_bridge.ge.planning.labels import LabelledOp, Labels, Sizes, labels_of
from npu_bridge.ge.planning.shares import Groups, Shares, Split
from npu_bridge.ge.program import Shard
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.ge.tensors import TensorInfo
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import altered, control_inputs, data_inputs, node_name

#: Stands for a size that no input decides. It is a prime, and so matches nothing by chance.
_UNKNOWN_SIZE = 1_000_003


class SplitChoice(NamedTuple):
    label: Hashable
    groups: Groups


class Partitioner:
    """Copies a program's ops to each rank. A subclass says where splits begin."""

    #: The field of a `Shard` that tells the copies apart.
    direction: str

    def __init__(self, typed: TypedProgram, count: int) -> None:
        self.program, self.count = typed.program, count
        self.structure = GraphStructure(*typed)
        self.builder = ProgramBuilder(typed, self.direction)
        self.shares = Shares(self.builder, count)
        #: The split that a tensor offers to the ops that read it.
        self.offered: dict[str, Split] = {}
        #: The products and convolutions that could not be split.
        self.unsplit: list[str] = []
        #: Each rank's tensor, for each split in which a tensor exists. None is the whole.
        self._forms: dict[str, dict[Split | None, list[str]]] = {}
        self._copies: dict[str, list[str]] = {}

    def partition(self) -> TypedProgram:
        for name, node in self.program.nodes.items():
            if name in self.structure.floating:
                continue
            if self._runs_once(node):
                self._keep(node)
            elif not self._take_shape(node):
                self._copy(node)
        return self.builder.finish(
            outputs=tuple(self.whole(tensor)[0] for tensor in self.program.outputs),
            targets=tuple(c for t in self.program.targets for c in self._copies.get(t, [t])),
        )

    def choices(self, op: LabelledOp, labels: Labels) -> Iterator[SplitChoice]:
        """Yield the ways to split `op`, the best first."""
        for source, axes in zip(data_inputs(op.node), labels.inputs, strict=False):
            split = self.offered.get(source)
            if split is not None and axes and axes[split.axis] is not None:
                yield SplitChoice(axes[split.axis], split.groups)

    def cut(self, tensor: str, split: Split, user: str) -> list[str]:
        """Make each rank's share of a tensor that it does not yet have in this form."""
        wholes = enumerate(self.whole(tensor))
        return [self.shares.cut(t, split, rank, self.shard(user, rank)) for rank, t in wholes]

    def share(self, tensor: str, split: Split, user: str) -> list[str]:
        forms = self._forms_of(tensor)
        if split not in forms:
            forms[split] = self.cut(tensor, split, user)
        return forms[split]

    def whole(self, tensor: str) -> list[str]:
        forms = self._forms_of(tensor)
        if None not in forms:
            split, shares = next((key, value) for key, value in forms.items() if key)
            info, shards = self.builder.tensors.of(tensor), self.shards(node_name(tensor))
            forms[None] = [self.shares.all_gather(shares, split.axis, info, p) for p in shards]
        return forms[None]

    def is_whole(self, tensor: str) -> bool:
        return None in self._forms_of(tensor)

    def shard(self, name: str, rank: int) -> Shard:
        return self.program.shards[name]._replace(**{self.direction: rank})

    def shards(self, name: str) -> list[Shard]:
        return [self.shard(name, rank) for rank in range(self.count)]

    def constant(self, tensor: str) -> list[int]:
        node = self.program.nodes[node_name(tensor)]
        if node.op != "Const":
            raise LookupError(tensor)
        return tf.make_ndarray(node.attr["value"].tensor).ravel().tolist()

    def _forms_of(self, tensor: str) -> dict[Split | None, list[str]]:
        return self._forms.setdefault(tensor, {None: [tensor] * self.count})

    def _runs_once(self, node: tf.NodeDef) -> bool:
        """Whether a node must not be copied, as when copies of a random op would disagree."""
        structure = self.structure
        return (
            len(structure.atoms[structure.atom_of[node.name]]) > 1
            or node.op in facts.STATEFUL
            or bool(self.builder.tensors.library.called_by(node))
            or not self.builder.tensors.outputs[node.name]
            or any(node_name(source) in structure.resource_users for source in node.input)
        )

    def _keep(self, node: tf.NodeDef) -> None:
        """Run a node on the first rank only. The others receive what they need."""
        inputs = [self.whole(source)[0] for source in data_inputs(node)]
        awaited = map(node_name, control_inputs(node))
        after = [f"^{copy}" for name in awaited for copy in self._copies.get(name, [name])]
        self.builder.nodes[node.name] = altered(node, [*inputs, *after])
        self._record_unsplit(node)

    def _take_shape(self, node: tf.NodeDef) -> bool:
        """Compute a ``Shape`` of a split tensor without gathering it. False for any other node."""
        if node.op != "Shape" or self.is_whole(node.input[0]):
            return False
        split, shares = next((k, v) for k, v in self._forms[node.input[0]].items() if k)
        infos = self.builder.tensors.outputs[node.name]
        shapes = [self._add_copy(node, rank, [share], infos) for rank, share in enumerate(shares)]
        shapes, shards = [f"{name}:0" for name in shapes], enumerate(self.shards(node.name))
        wholes = [self.shares.whole_shape(shapes, split.axis, *shard) for shard in shards]
        self._forms[f"{node.name}:0"] = {None: wholes}
        return True

    def _copy(self, node: tf.NodeDef) -> None:
        sources, infos = data_inputs(node), self.builder.tensors.outputs[node.name]
        input_splits, output_splits = self._find_splits(node)
        columns = [
            self.share(source, input_splits[i], node.name)
            if i in input_splits
            else self.whole(source)
            for i, source in enumerate(sources)
        ]
        copies = []
        for rank in range(self.count):
            inputs, outputs = [column[rank] for column in columns], list(infos)
            for index, split in output_splits.items():
                outputs[index] = self.shares.info(infos[index], split, rank)
            reshapes = node.op == "Reshape" and output_splits
            if reshapes:
                shard, split = self.shard(node.name, rank), output_splits[0]
                inputs[1] = self.shares.shape_of_share(inputs[1], infos[0], split, rank, shard)
            copies.append(self._add_copy(node, rank, inputs, outputs))
            if reshapes:
                self.builder.nodes[copies[-1]].attr["Tshape"].type = tf.int32.as_datatype_enum

        for index in range(len(infos)):
            tensor, results = f"{node.name}:{index}", [f"{copy}:{index}" for copy in copies]
            if index in output_splits:
                self.offered[tensor] = output_splits[index]
            elif input_splits and not output_splits:
                results = [self.shares.all_reduce(results, p) for p in self.shards(node.name)]
            self._forms[tensor] = {output_splits.get(index): results}
        if not input_splits:
            self._record_unsplit(node)

    def _add_copy(
        self, node: tf.NodeDef, rank: int, inputs: list[str], outputs: list[TensorInfo]
    ) -> str:
        awaited = map(node_name, control_inputs(node))
        after = [self._copies[n][rank] if n in self._copies else n for n in awaited]
        name = f"{node.name}/npu_{self.direction}_{rank}"
        copy = altered(node, [*inputs, *(f"^{other}" for other in after)], name)
        self.builder.add(copy, outputs, self.shard(node.name, rank))
        self._copies.setdefault(node.name, []).append(name)
        return name

    def _find_splits(self, node: tf.NodeDef) -> tuple[dict[int, Split], dict[int, Split]]:
        """Return the splits of a node's inputs and of its outputs, by their positions."""
        sources, tensors = data_inputs(node), self.builder.tensors
        inputs = [_probed(tensors.of(source)) for source in sources]
        outputs = [_probed(info) for info in tensors.outputs[node.name]]
        if None in inputs or None in outputs[:1]:
            return {}, {}
        shapes = [[shape or () for shape in side] for side in (inputs, outputs)]
        op = LabelledOp(
            node, shapes[0], shapes[1], lambda position: self.constant(sources[position])
        )
        labels = labels_of(op)
        if labels is None:
            return {}, {}
        for label, groups in self.choices(op, labels):
            before, after = (
                {i: Split(list(a).index(label), groups) for i, a in enumerate(side) if label in a}
                for side in labels
            )
            sizes = {op.inputs[i][split.axis] for i, split in before.items()}
            results = [op.outputs[i][split.axis] for i, split in after.items() if op.outputs[i]]
            divides = all(size % groups.probed == 0 for size in (*sizes, *results))
            if divides and len(sizes) == 1 and len(results) == len(after):
                return before, after
        return {}, {}

    def _record_unsplit(self, node: tf.NodeDef) -> None:
        if node.op in facts.CUBE or self.builder.tensors.library.called_by(node):
            self.unsplit.append(node.name.partition("/npu_")[0])


def _probed(info: TensorInfo) -> Sizes | None:
    if info.probed is None:
        return None
    return tuple(_UNKNOWN_SIZE if size is None else size for size in info.probed)
