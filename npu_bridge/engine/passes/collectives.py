"""Puts real collectives in the place of the tagged ones, and fixes their order in each plan.

Each waits to receive its *turn*. A plan's overlay sends it when the one before has ended, in the
order in which the script made them. So every rank issues them in the same order.
"""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.distributed import interrupts, job
from npu_bridge.distributed.collectives import COLLECTIVE_TAG, GUARD_TAG
from npu_bridge.engine.host_ops import HostOps
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.signature import Request, Step
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, make_const, make_node, node_name
from npu_bridge.graph.outline import Outline
from npu_bridge.graph.walks import needed_by

_TURN = "/_npu_turn"
_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"


def is_collective(node: tf.NodeDef) -> bool:
    """In a group of one, the tag is on an ``Identity``, which is all that there is to do."""
    return node.op == "IdentityN" and COLLECTIVE_TAG in node.attr


class Collectives:
    def __init__(self, timeout: int | None) -> None:
        self._timeout = timeout
        self._ops = HostOps()

    def __call__(self, node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
        if GUARD_TAG in node.attr:
            waits = dict.fromkeys(f"^{node_name(source)}" for source in node.input)
            return [make_node(node.name, "NoOp", waits)]
        if not is_collective(node):
            return [node]
        description = json.loads(node.attr[COLLECTIVE_TAG].s)
        inputs, types, added = list(node.input), list(node.attr["T"].list.type), []
        if not scope.is_function and _is_unconditional(node.name, scope.outline):
            added = [
                make_node(node.name + _TURN, "Recv", tensor_type=tf.bool, **_channel(node.name))
            ]
            inputs.append(f"^{node.name}{_TURN}")
        else:  # No edge can enter a branch or a loop, so the ranks check that they mean the same.
            description["node"] = node.name
        run = functools.partial(self._run, description, node.name)
        return [*added, self._ops.node(node.name, run, inputs, types, types)]

    def _run(self, description: dict[str, Any], name: str, *values: Any) -> Any:
        return job.current().run(description, name, list(map(np.asarray, values)), self._timeout)


def turns_in_order(running: Nodes, outline: Outline) -> list[tf.NodeDef]:
    """The overlay that gives each of the collectives among `running` its turn."""
    waiting = outline.in_order(_waiting(running))
    if not waiting:
        return []
    # None starts before the batch is there, or the end of the input would cut a step in two.
    first = sorted(
        name
        for name, node in running.items()
        if node.op in facts.READS_INPUT
        and _is_unconditional(name, outline)
        and needed_by(outline.nodes, [name]).isdisjoint(waiting)
    )
    predecessors = [first, *([name] for name in waiting)]
    return [node for pair in zip(waiting, predecessors, strict=False) for node in _turn(*pair)]


def turns_at_once(running: Nodes) -> list[tf.NodeDef]:
    return [node for name in _waiting(running) for node in _turn(name, ())]


def senders(turns: Sequence[tf.NodeDef]) -> list[str]:
    return [node.name for node in turns if node.op == "Send"]


def interruptible(step: Step) -> Step:
    """A step that Ctrl-C can end while it waits for other ranks."""

    def interruptible_step(feeds: Sequence[Any], request: Request) -> list[Any]:
        with interrupts.passed_to_waits():
            return step(feeds, request)

    return interruptible_step


def _waiting(running: Nodes) -> list[str]:
    return [name.removesuffix(_TURN) for name in running if name.endswith(_TURN)]


def _turn(collective: str, after: Sequence[str]) -> list[tf.NodeDef]:
    digest = hashlib.sha256(" ".join(after).encode()).hexdigest()[:12]
    name = f"{collective}{_TURN}_after_{digest}"
    token = make_const(f"{name}/token", True, tf.bool)
    inputs = [token.name, *(f"^{earlier}" for earlier in after)]
    return [token, make_node(name, "Send", inputs, T=tf.bool, **_channel(collective))]


def _channel(collective: str) -> dict[str, Any]:
    """What a ``Send`` and its ``Recv`` agree on. They meet within one run."""
    devices = {"send_device": _DEVICE, "recv_device": _DEVICE, "send_device_incarnation": 1}
    return {"tensor_name": collective + _TURN, **devices}


def _is_unconditional(name: str, outline: Outline) -> bool:
    graph = outline.schema.graph
    return name not in outline.frames and graph.is_fetchable(graph.get_operation_by_name(name))
