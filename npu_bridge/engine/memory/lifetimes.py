"""Estimates a plan's peak activation memory from the lifetimes of its tensors.

Nodes run one at a time, in the order in which the script made them. A buffer lives from the node
that fills it to the last node that reads it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.memory.needs import TensorSize, largest
from npu_bridge.engine.memory.sizes import TensorSizes
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import node_name, tensor_name
from npu_bridge.engine.roles import Role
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
#: Give values that exist before the run.
_RESIDENT = _names("Const ReadVariableOp")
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
    #: The buffers that it may take over.
    donors: tuple[_Buffer, ...] = ()


def estimate_peak(mirror: Mirror, signature: Signature, element_counts: Mapping[str, int]) -> Peak:
    """Takes time linear in the size of the graph."""
    needed, feeds = _device_work(mirror.originals, signature)
    schedule = _Schedule(mirror, TensorSizes(mirror, element_counts))
    for tensor in feeds:
        schedule.feed(tensor)
    for name, node in mirror.originals.items():
        if name in needed:
            schedule.run(node)
    return _peak(schedule.finish(signature.fetches), schedule.now)


def _device_work(
    nodes: Mapping[str, tf.NodeDef], signature: Signature
) -> tuple[set[str], list[str]]:
    """The nodes of a run that are the device's, and the fed tensors that they read."""
    is_read = dict.fromkeys(signature.feeds, False)
    needed: set[str] = set()
    pending = [*signature.fetches, *(f"^{target}" for target in signature.targets)]
    while pending:
        source = pending.pop()
        name = node_name(source)
        if is_read and tensor_name(source) in is_read:
            is_read[tensor_name(source)] = True
        elif name not in needed and name in nodes:
            node = nodes[name]
            if not _HOST_WORK.fullmatch(op_lists.family(node.op)):
                needed.add(name)
                pending.extend(node.input)
    return needed, [tensor for tensor in is_read if is_read[tensor]]


class _Schedule:
    """Takes nodes with inputs before their users, and notes when each buffer is alive."""

    def __init__(self, mirror: Mirror, sizes: TensorSizes) -> None:
        self.now = 0
        self._roles = mirror.roles
        self._sizes = sizes
        self._moments: dict[str, int] = {}
        self._nbytes: dict[str, int] = {}
        self._buffers: list[_Buffer] = []
        self._buffer_of: dict[str, _Buffer] = {}

    def feed(self, tensor: str) -> None:
        self._nbytes[tensor] = self._sizes.of_outputs(node_name(tensor))[tensor]
        self._allocate(_Buffer(tensor, self._nbytes[tensor], 0, 0))

    def run(self, node: tf.NodeDef) -> None:
        family, sources = op_lists.family(node.op), node.input[:]
        inputs = [tensor_name(source) for source in sources if source[0] != "^"]
        outputs = {} if family == "Const" else self._sizes.of_outputs(node.name)
        self._nbytes.update(outputs)
        views = dict(self._views(family, inputs, outputs))
        if views or family in _RESIDENT or HOST_TAG in node.attr:
            outputs = {}

        if sum(outputs.values()) > _NEGLIGIBLE_BYTES:
            moment = self.now = self.now + 1
        else:
            moment = max([self._moments.get(node_name(source), 0) for source in sources], default=0)
        self._moments[node.name] = moment

        buffer_of = self._buffer_of
        read = (
            [] if family in _READS_NO_VALUES else [buffer_of[t] for t in inputs if t in buffer_of]
        )
        for buffer in read:
            buffer.end = max(buffer.end, moment)
        if (
            family in _ASSIGNS
            and inputs[1] in buffer_of
            and Role.LIVE not in self._roles[inputs[1]]
        ):
            buffer_of[inputs[1]].nbytes = 0  # An initial value is made in its variable's memory.
        buffer_of.update(
            (view, buffer_of[base]) for view, base in views.items() if base in buffer_of
        )
        donors = tuple(read) if family in _IN_PLACE else ()
        for tensor, nbytes in outputs.items():
            self._allocate(_Buffer(tensor, nbytes, moment, moment, donors))

    def finish(self, fetches: tuple[str, ...]) -> list[_Buffer]:
        for tensor in map(tensor_name, fetches):
            if tensor in self._buffer_of:
                self._buffer_of[tensor].end = self.now + 1
        for buffer in self._buffers:
            for donor in buffer.donors:
                if donor.start < donor.end == buffer.start and donor.nbytes == buffer.nbytes:
                    donor.end -= 1
                    break
        return self._buffers

    def _views(
        self, family: str, inputs: list[str], outputs: dict[str, int]
    ) -> Iterator[tuple[str, str]]:
        """Each output that is a view, with the input whose buffer it shares."""
        if family == "IdentityN":
            yield from zip(outputs, inputs, strict=True)
        elif family in _VIEWS or (
            family in _VIEWS_IF_WHOLE and sum(outputs.values()) == self._nbytes.get(inputs[0])
        ):
            yield from zip(outputs, itertools.repeat(inputs[0]))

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
    alive = ((b.name, b.nbytes) for b in buffers if b.start <= moment <= b.end)
    return Peak(totals[moment], largest(alive))
