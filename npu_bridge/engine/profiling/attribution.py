"""Finds the user's op, and the phase of the step, that a kernel in a trace worked for."""

from __future__ import annotations

import re
from typing import NamedTuple

from npu_bridge.distributed.collectives import COLLECTIVE_TAG
from npu_bridge.engine import op_lists
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import node_name, user_name
from npu_bridge.engine.op_lists import reads_input
from npu_bridge.engine.roles import Role
from npu_bridge.runtime import profile

# What TensorFlow's graph optimizers put in the name of a node that they replace.
_OPTIMIZER_MARK = re.compile(r"ArithmeticOptimizer/[A-Za-z]+_(?:Leaf_\d+_)?|ConstantFolding/")
# A fused kernel has the name of its last op, though the cube op at its start does the work.
_FUSED_CUBE = re.compile(r"_.*(Fused.*(MatMul|Conv)|Conv.*WithBias)")
_MAX_FUSED_OPS = 8


class Owner(NamedTuple):
    name: str
    type: str
    phase: str


def owner_of(mirror: Mirror, kernel: str, kernel_type: str) -> Owner:
    """A kernel that stands for no op of the graph, as in a function's body, keeps its own name."""
    name = user_name(kernel)
    if name not in mirror.originals:
        name = _OPTIMIZER_MARK.sub("", name)
    if name in mirror.originals:
        if _FUSED_CUBE.match(kernel_type):
            name = _cube_op_before(mirror, name)
        return Owner(name, mirror.originals[name].op, _phase(mirror, name))
    caller = name
    while caller and caller not in mirror.originals:
        caller = caller.rpartition("/")[0]
    if caller:
        return Owner(name, kernel_type, _phase(mirror, caller))
    return Owner(name, kernel_type, profile.BACKWARD if "gradient" in name else profile.FORWARD)


def _cube_op_before(mirror: Mirror, name: str) -> str:
    level = [mirror.originals[name]]
    for _ in range(_MAX_FUSED_OPS):
        for node in level:
            if op_lists.family(node.op) in op_lists.CUBE:
                return str(node.name)
        level = [mirror.originals[node_name(s)] for node in level for s in node.input[:2]]
    return name


def _phase(mirror: Mirror, name: str) -> str:
    node, role = mirror.originals[name], mirror.roles[name]
    if COLLECTIVE_TAG in node.attr:
        return profile.COLLECTIVES
    if reads_input(node.op) or "Iterator" in node.op:
        return profile.DATA_WAIT
    if Role.GRADIENT in role:
        return profile.BACKWARD
    return profile.UPDATE if role & (Role.AFTER_GRADIENT | Role.UPKEEP) else profile.FORWARD
