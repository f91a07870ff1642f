"""Estimates a plan's peak activation memory from the lifetimes of its tensors.

Nodes run one at a time, in the order in which the script made them. A buffer lives from the node
that fills it to the last node that reads it. Tensors go by the names that inputs use: ``node``
for a first output, else ``node:index``.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.memory.needs import TensorSize, largest
from npu_bridge.engine.memory.sizes import TensorSizes
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import node_name, tensor_name
from npu_bridge.engine.roles import Role, Roles
from npu_bridge.engine.scopes import HOST_TAG
from npu_bridge.engine.signature import Signature


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Give their first input under another name or shape.
_VIEWS = _names("""
    Bitcast CheckNumerics EnsureShape Enter Exit ExpandDims Identity Merge NextIteration
    PlaceholderWithDefault PreventGradient Print RefEnter RefExit RefIdentity RefMerge RefSwitch
    Reshape Snapshot Squeeze StopGradient Switch
""")
#: Views when their result is as large as their input. Gradients of broadcasts are full of these.
_VIEWS_IF_WHOLE = _names("BroadcastTo Slice StridedSlice Sum Tile")
#: May write their result over an input of the same size that nothing else will read.
_IN_PLACE = _names("""
    Abs Add AddN BiasAdd Cast Ceil ClipByValue Cos Div DivNoNan Elu EluGrad Erf Erfc Exp Expm1 Floor
    FusedBatchNorm FusedBatchNormGrad LeakyRelu LeakyReluGrad Log Log1p LogSoftmax Maximum Minimum
    Mul MulNoNan Neg Pow RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Round Rsqrt
    RsqrtGrad Select Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Softmax
    SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad SparseSoftmaxCrossEntropyWithLogits Sqrt
    SqrtGrad Square SquaredDifference Sub Tanh TanhGrad
""")
_READS_NO_VALUES = _names("OnesLike Rank Shape ShapeN Size ZerosLike")
_ASSIGNS = _names("Assign AssignVariableOp")
#: Input pipelines and checkpoints are the host's work, and so is whatever only they need.
_HOST_WORK = re.compile(r"(.*Dataset|QueueEnqueue(Many)?|Save|SaveSlices|Restore|RestoreSlice)")
#: A node whose results are no larger runs as soon as it can, as an update or a learning rate does.
_NEGLIGIBLE_BYTES = 64


class Peak(NamedTuple):
    nbytes: int = 0
    #: The largest of the tensors that are alive then.
    tensors: tuple[TensorSize, ...] = ()


@dataclass(slots=True)
class _Buffer:
    name: str
    nbytes: int
    #: The first and the last moment at which it is alive.
    start: int
    end: int
    #: The buffers that it may take over, and the one that it does.
    donors: Sequence[_Buffer] = ()
    taken_over: _Buffer | None = None


def estimate_peak(mirror: Mirror, signature: Signature, element_counts: Mapping[str, int]) -> Peak:
    """Takes time linear in the size of the graph."""
    sources, feeds = _device_work(mirror.originals, signature)
    sizes = TensorSizes(mirror, element_counts)
    schedule = _Schedule(mirror.roles, sizes)
    for name in feeds:
        schedule.feed(name, sizes.of(mirror.graph.get_tensor_by_name(name), name))
    ops = mirror.graph.get_operations()
    for (name, node), op in zip(mirror.originals.items(), ops, strict=False):
        if name in sources:
            schedule.run(name, node, op, sources[name])
    return _peak(schedule.finish(signature.fetches), schedule.now)


def _device_work(
    nodes: Mapping[str, tf.NodeDef], signature: Signature
) -> tuple[dict[str, list[str]], list[str]]:
    """The inputs of each node of a run that the device computes, and the fed tensors it reads."""
    fed = set(map(_short, signature.feeds))
    sources: dict[str, list[str]] = {}
    seen: set[str] = set()
    pending = [*map(_short, signature.fetches), *(f"^{name}" for name in signature.targets)]
    while pending:
        source = pending.pop()
        if source in seen:
            continue
        seen.add(source)
        name = node_name(source)
        if source in fed or name in sources or name not in nodes:
            continue
        if _is_computed_on_device(nodes[name].op):
            sources[name] = nodes[name].input[:]
            pending += sources[name]
    return sources, [name for name in signature.feeds if _short(name) in seen]


@functools.cache
def _is_computed_on_device(op_type: str) -> bool:
    return op_type != "Const" and not _HOST_WORK.fullmatch(op_lists.family(op_type))


def _short(tensor: str) -> str:
    return tensor.removesuffix(":0")


class _Schedule:
    """Takes nodes with inputs before their users, and notes when each buffer is alive."""

    def __init__(self, roles: Roles, sizes: TensorSizes) -> None:
        self.now = 0
        self._roles = roles
        self._sizes = sizes
        #: When each tensor, or control input, is ready.
        self._moments: dict[str, int] = {}
        self._nbytes: dict[str, int] = {}
        self._buffers: list[_Buffer] = []
        self._buffer_of: dict[str, _Buffer] = {}
        self._initial_values: list[_Buffer] = []
        self._fed: set[str] = set()

    def feed(self, tensor: str, nbytes: int) -> None:
        self._fed.add(_short(tensor))
        self._nbytes[_short(tensor)] = nbytes
        self._allocate(_Buffer(_short(tensor), nbytes, 0, 0))

    def run(self, name: str, node: tf.NodeDef, op: tf.Operation, sources: list[str]) -> None:
        family, buffer_of, moments = op_lists.family(node.op), self._buffer_of, self._moments
        outputs = {}
        for index, tensor in enumerate(op.outputs):
            full_name = f"{name}:{index}"
            outputs[full_name if index else name] = self._sizes.of(tensor, full_name)
        self._nbytes.update(outputs)
        nbytes = sum(outputs.values())
        is_view = self._shares_buffers(family, sources, outputs) or family == "ReadVariableOp"
        if is_view or (nbytes and HOST_TAG in node.attr):
            nbytes = 0

        if nbytes > _NEGLIGIBLE_BYTES:
            moment = self.now = self.now + 1
        else:
            moment = max([moments.get(source, 0) for source in sources], default=0)
        for source in (*outputs, f"^{name}"):
            moments[source] = moment

        read = [buffer_of[source] for source in sources if source in buffer_of]
        if family not in _READS_NO_VALUES:
            for buffer in read:
                buffer.end = max(buffer.end, moment)
        if family in _ASSIGNS and (
            sources[1] in self._fed or Role.LIVE not in self._roles[sources[1]]
        ):
            self._initial_values += read
        if nbytes:
            donors = read if family in _IN_PLACE else ()
            for output, size in outputs.items():
                self._allocate(_Buffer(output, size, moment, moment, donors))

    def finish(self, fetches: tuple[str, ...]) -> list[_Buffer]:
        for tensor in map(_short, fetches):
            if tensor in self._buffer_of:
                self._buffer_of[tensor].end = self.now + 1
        for buffer in self._buffers:
            for donor in buffer.donors:
                if donor.start < donor.end == buffer.start and donor.nbytes == buffer.nbytes:
                    donor.end -= 1
                    buffer.taken_over = donor
                    break
        while self._initial_values:
            buffer = self._initial_values.pop()
            if buffer.nbytes and buffer.taken_over is not None:
                self._initial_values.append(buffer.taken_over)
            buffer.nbytes = 0  # An initial value is made in its variable's memory.
        return self._buffers

    def _shares_buffers(self, family: str, sources: list[str], outputs: dict[str, int]) -> bool:
        """If `outputs` are views, give them the buffers of their inputs."""
        if family == "IdentityN":
            bases = sources
        elif family in _VIEWS or (
            family in _VIEWS_IF_WHOLE and sum(outputs.values()) == self._nbytes.get(sources[0])
        ):
            bases = sources[:1] * len(outputs)
        else:
            return False
        for view, base in zip(outputs, bases, strict=False):
            if base in self._buffer_of:
                self._buffer_of[view] = self._buffer_of[base]
        return True

    def _allocate(self, buffer: _Buffer) -> None:
        if buffer.nbytes:
            self._buffers.append(buffer)
            self._buffer_of[buffer.name] = buffer


def _peak(buffers: list[_Buffer], last_moment: int) -> Peak:
    changes = [0] * (last_moment + 3)
    for buffer in buffers:
        changes[buffer.start] += buffer.nbytes
        changes[buffer.end + 1] -= buffer.nbytes
    totals = list(itertools.accumulate(changes))
    moment = totals.index(max(totals))
    alive = ((tensor_name(b.name), b.nbytes) for b in buffers if b.start <= moment <= b.end)
    return Peak(totals[moment], largest(alive))
