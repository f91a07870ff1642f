"""Finds the user's op, and the phase of the step, that a kernel in a trace worked for."""

from __future__ import annotations

import itertools
import re
import weakref
from typing import NamedTuple

from npu_bridge.base import profile_files
from npu_bridge.distributed.collectives import COLLECTIVE_TAG
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.graph import facts, imported
from npu_bridge.graph.inlined import caller_of, is_boundary, prefix_of, shown
from npu_bridge.graph.nodes import node_name, user_name
from npu_bridge.graph.roles import Role

# What TensorFlow's graph optimizers put in the name of a node that they replace.
_OPTIMIZER_MARK = re.compile(r"ArithmeticOptimizer/[A-Za-z]+_(?:Leaf_\d+_)?|ConstantFolding/")
# A fused kernel has the name of its last op, though the cube op at its start does the work.
_FUSED_CUBE = re.compile(r"_.*(Fused.*(MatMul|Conv)|Conv.*WithBias)")
# What TensorFlow puts between a part of a call and the nodes that it inlines there.
_INLINE_NUMBER = re.compile(r"/_\d+(?=/)")
_MAX_FUSED_OPS = 8
_DATA_WAIT = facts.READS_INPUT | facts.ITERATORS


class UserOp(NamedTuple):
    name: str
    type: str
    phase: str


class UserOps:
    """Maps one session's kernels to the user's ops."""

    def __init__(self) -> None:
        self._device_graph: DeviceGraph
        #: The inlined name for each name that users know.
        self._names: dict[str, str] = {}
        #: The kernels of a function that TensorFlow does not inline are named without its call.
        self._inner_names: dict[str, str] = {}
        self._learned = 0
        self._found: dict[tuple[str, str], UserOp] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def learn(self, device_graph: DeviceGraph) -> None:
        """Take in the nodes that `device_graph` has gained."""
        self._device_graph, nodes = weakref.proxy(device_graph), device_graph.inlined.nodes
        with device_graph.lock:
            for name in itertools.islice(nodes, self._learned, None):
                if name in device_graph.inlined.calls or not is_boundary(nodes[name]):
                    self._names.setdefault(shown(name), imported.owner(name))
                    inner = name
                    while prefix := prefix_of(inner):
                        self._inner_names.setdefault(shown(name.removeprefix(prefix)), name)
                        inner = caller_of(inner)
            self._learned = len(nodes)

    def of(self, kernel: str, kernel_type: str) -> UserOp:
        if (kernel, kernel_type) not in self._found:
            self._found[kernel, kernel_type] = self._user_op(kernel, kernel_type)
        return self._found[kernel, kernel_type]

    def _user_op(self, kernel: str, kernel_type: str) -> UserOp:
        """Find the op of a kernel. One that stands for no op of the graph keeps its own name."""
        label = _INLINE_NUMBER.sub("", user_name(kernel))
        if label not in self._names:
            label = imported.decoded(_OPTIMIZER_MARK.sub("", label))
        if name := self._names.get(label) or self._inner_names.get(label):
            if _FUSED_CUBE.match(kernel_type) and not imported.is_imported(name):
                name = self._cube_op_before(name)
            kind = imported.shown_type(self._device_graph.inlined.original(name))
            return UserOp(shown(name), kind, self._phase(name))
        caller = label
        while caller and caller not in self._names:
            caller = caller.rpartition("/")[0]
        if caller:
            return UserOp(label, kernel_type, self._phase(self._names[caller]))
        return UserOp(label, kernel_type, profile_files.FORWARD)

    def _cube_op_before(self, name: str) -> str:
        nodes = self._device_graph.inlined.nodes
        level = [nodes[name]]
        for _ in range(_MAX_FUSED_OPS):
            for node in level:
                if node.op in facts.CUBE:
                    return str(node.name)
            level = [nodes[node_name(source)] for node in level for source in node.input[:2]]
        return name

    def _phase(self, name: str) -> str:
        node, role = self._device_graph.inlined.nodes[name], self._device_graph.roles[name]
        if COLLECTIVE_TAG in node.attr:
            return profile_files.COLLECTIVES
        if node.op in _DATA_WAIT:
            return profile_files.DATA_WAIT
        if self._device_graph.roles.gradients.is_backward(name):
            return profile_files.BACKWARD
        running = self._device_graph.nodes.get(name, node)
        is_update = (
            bool(role & (Role.GRADIENT | Role.AFTER_GRADIENT))
            or running.op in facts.UPDATES_VARIABLE
        )
        return profile_files.UPDATE if is_update else profile_files.FORWARD
