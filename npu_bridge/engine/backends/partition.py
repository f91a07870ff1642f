"""Splits the nodes of a step into those before XLA's part, those inside it and those after it."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.backends.xla_rounding import ROUNDING_OPS
from npu_bridge.engine.functions import called_functions
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import data_inputs, node_name, tensor_name, user_name
from npu_bridge.engine.roles import Role
from npu_bridge.engine.signature import Signature

# Stateless ops whose shapes do not depend on the values of the model's input.
_UNLISTED = op_lists.names("""
    All Any ArgMax ArgMin BroadcastArgs BroadcastGradientArgs Cast Ceil ClipByValue ConcatOffset
    Const Cos DataFormatVecPermute DynamicStitch Equal Erf Erfc Floor FloorDiv FloorMod Greater
    GreaterEqual InvertPermutation IsFinite IsInf IsNan Less LessEqual ListDiff LogicalAnd
    LogicalNot LogicalOr MatrixBandPart MulNoNan NoOp NotEqual OneHot Range Rank ReciprocalGrad
    Round Shape ShapeN Sign Sin Size Softsign SoftsignGrad Xdivy Xlogy
""")
_COMPILABLE = (
    op_lists.CUBE | op_lists.GREY | op_lists.BLACK | op_lists.MOVING | ROUNDING_OPS | _UNLISTED
) - op_lists.names("BlockLSTM BlockLSTMGrad CheckNumerics DeepCopy LSTMBlockCell")
# What follows these stays out too. A branch that is not taken would take the whole compiled call
# with it, and XLA would compile again for each number of rows.
_BARRIERS = op_lists.CONTROL_FLOW | {"DynamicPartition", "Unique", "UniqueWithCounts", "Where"}
_TYPES = frozenset(
    dtype.as_datatype_enum
    for dtype in (tf.bool, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32, tf.float64)
)


class NotCompilableError(Exception):
    """Its text says what keeps a step out of XLA."""


class Partition:
    """Each list has inputs before their users. The nodes before XLA's part run as they are.

    Raises:
        NotCompilableError: Not all of the matrix multiplies can be inside.
    """

    def __init__(self, mirror: Mirror, signature: Signature) -> None:
        if mirror.connected(signature).connections:
            raise NotCompilableError("a float16 tensor inside the model is fed")
        self.inside: list[tf.NodeDef] = []
        self.after: dict[str, tf.NodeDef] = {}
        #: Random ops that run before, though their shape is that of a tensor inside.
        self.shaped_inside: list[tf.NodeDef] = []
        #: Updates of statistics that the backward pass was to wait for. They follow it instead.
        self.postponed: set[str] = set()

        self._mirror = mirror
        self._fed = frozenset(signature.feeds)
        self._compilable: set[str] = set()
        #: The nodes that depend on a matrix multiply.
        self._late: set[str] = set()
        needed = mirror.needed_by(signature)
        nodes = [node for name, node in mirror.nodes.items() if name in needed]
        self._classify(nodes)
        self._divide(nodes, self._before(nodes))
        self._check()

    @property
    def has_convolution(self) -> bool:
        return any("Conv" in node.op for node in self.inside)

    def _sources(self, node: tf.NodeDef) -> list[str]:
        return [node_name(s) for s in node.input if s[0] == "^" or tensor_name(s) not in self._fed]

    def _classify(self, nodes: list[tf.NodeDef]) -> None:
        barred: set[str] = set()
        for node in nodes:
            family, sources = op_lists.family(node.op), self._sources(node)
            is_late = family in op_lists.CUBE or not self._late.isdisjoint(sources)
            if family in _BARRIERS or not barred.isdisjoint(sources):
                barred.add(node.name)
            elif is_late and _is_random(node) and _takes_only_shapes(self._mirror, node):
                self.shaped_inside.append(node)
                continue
            elif _is_compilable(self._mirror, node, is_late):
                self._compilable.add(node.name)
            if is_late:
                self._late.add(node.name)

    def _before(self, nodes: list[tf.NodeDef]) -> set[str]:
        detached = {node.name for node in self.shaped_inside}
        before = {node.name for node in nodes} - self._compilable - self._late
        for node in reversed(nodes):
            if node.name in before and node.name not in detached:
                before.update(self._sources(node))
        if before & self._late:
            raise NotCompilableError("the model runs in a while_loop")
        return before

    def _divide(self, nodes: list[tf.NodeDef], before: set[str]) -> None:
        for node in nodes:
            follows = {name for name in self._sources(node) if name in self.after}
            if node.name in before:
                if follows:
                    raise NotCompilableError(f"the shape of {node.name} comes too late")
                if node.op == "Const" and not node.input and node.name in self._compilable:
                    self.inside.append(node)  # On both sides: XLA folds a constant that it sees.
            elif node.name in self._compilable and self._can_precede(node, follows):
                self.inside.append(node)
                self.postponed |= follows
            else:
                self.after[node.name] = node

    def _can_precede(self, node: tf.NodeDef, follows: set[str]) -> bool:
        """Scripts build the backward pass under a control dependency on batch norm's updates."""
        if not follows:
            return True
        is_gradient = Role.GRADIENT in self._mirror.roles[user_name(node.name)]
        only_waits = follows.isdisjoint(map(node_name, data_inputs(node)))
        return is_gradient and only_waits and all(map(self._updates_statistic, follows))

    def _updates_statistic(self, name: str) -> bool:
        node = self.after[name]
        if node.op in ("NoOp", "Identity", "ReadVariableOp"):
            earlier = [source for source in self._sources(node) if source in self.after]
            return bool(earlier) and all(map(self._updates_statistic, earlier))
        role = self._mirror.roles[node.input[0]] if node.op.startswith("Assign") else Role.CONSTANT
        return Role.VARIABLE in role and Role.LIVE not in role

    def _check(self) -> None:
        for node in self.after.values():
            if op_lists.family(node.op) in op_lists.CUBE:
                obstacle = next(n for n in self.after.values() if n.name not in self._compilable)
                raise NotCompilableError(f"XLA does not take {obstacle.name} ({obstacle.op})")
            # The nodes after are copied, and a copy of a random op would replay its stream.
            if _is_random(node) or called_functions(node, self._mirror.schema):
                raise NotCompilableError(f"{node.name} ({node.op}) has state of its own")
        if not any(op_lists.family(node.op) in op_lists.CUBE for node in self.inside):
            raise NotCompilableError("it has no matrix multiply")


def _is_random(node: tf.NodeDef) -> bool:
    return "seed2" in node.attr


def _takes_only_shapes(mirror: Mirror, node: tf.NodeDef) -> bool:
    sources = [source for source in node.input if source[0] != "^"]
    is_plain = len(sources) == len(node.input) == 1 and "dtype" in node.attr
    return is_plain and Role.VARIES not in mirror.roles[user_name(sources[0])]


def _is_compilable(mirror: Mirror, node: tf.NodeDef, is_late: bool) -> bool:
    family = op_lists.family(node.op)
    if family not in _COMPILABLE or not _TYPES.issuperset(mirror.schema.output_types(node)):
        return False
    if not _TYPES.issuperset(mirror.schema.input_types(node)):
        return False
    # A read keeps its place among the writes. A lookup keeps TensorFlow's check of its indices.
    is_read = node.name in mirror.originals and Role.VARIABLE in mirror.roles[node.name]
    return is_late or not (is_read and family in ("Identity", "Gather", "GatherNd"))
