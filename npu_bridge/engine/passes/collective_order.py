"""Chains collectives, so that all ranks issue them in the order in which the script made them.

The ordered ops are the collectives, and the calls and v1 loops that hold one. At the top of a graph
each waits for a token, which a plan's overlay sends when the one before has ended. Inside a body or
a loop, each simply waits for the one before. Such a loop runs one iteration at a time.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph, caller_of, is_collective, prefix_of
from npu_bridge.graph.nodes import Nodes, altered, make_const, make_node, node_name
from npu_bridge.graph.walks import Frames, needed_by

_TOKEN = "/_npu_token"
_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"


def wait_for_predecessor(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    inlined, name = scope.inlined, scope.prefix + node.name
    if not inlined.collectives or name not in inlined.nodes:
        return [node]
    is_entry, frames = node.op in facts.ENTERS, inlined.frames.get(name, ())
    if not (is_entry or name in inlined.calls or is_collective(node)):
        return [node]
    ordered = _ordered_ops(inlined, scope.prefix)
    if is_entry:
        inside = [other for other, around in ordered.items() if around[: len(frames)] == frames]
        if not inside:
            return [node]
        name, frames = inside[0], frames[:-1]  # A loop is named after its first ordered op.
    elif name not in ordered:
        return [node]

    node = altered(node, node.input)
    if "parallel_iterations" in node.attr:
        node.attr["parallel_iterations"].i = 1
    if not frames and not scope.is_function:
        receiver = make_node(name + _TOKEN, "Recv", tensor_type=tf.bool, **_channel(name))
        return [receiver, altered(node, [*node.input, f"^{receiver.name}"])]
    beside = [other for other, around in ordered.items() if around == frames]
    if is_entry or beside[0] == name:
        return [node]
    before = beside[beside.index(name) - 1].removeprefix(scope.prefix)
    ended = _ended(f"{node.name}/_npu_after", [before], inlined, scope.prefix)
    return [*ended, altered(node, [*node.input, f"^{ended[-1].name}"])]


def tokens_in_order(running: Nodes, inlined: InlinedGraph) -> list[tf.NodeDef]:
    """Make the overlay that sends each ordered op its token when the one before has ended."""
    waiting = inlined.in_order(_waiting(running))
    if not waiting:
        return []
    # None starts before the batch is there, or the end of the input would cut a step in two.
    before = sorted(
        name
        for name, node in running.items()
        if node.op in facts.READS_INPUT
        and name not in inlined.frames
        and needed_by(inlined.nodes, [name]).isdisjoint(inlined.collectives)
    )
    overlay = []
    for name in waiting:
        overlay += _token_sender(name, before, inlined)
        before = _ends(name, running, inlined)
    return overlay


def tokens_at_once(running: Nodes, inlined: InlinedGraph) -> list[tf.NodeDef]:
    """Make the overlay that sends all tokens at the start of the run."""
    return [node for name in _waiting(running) for node in _token_sender(name, (), inlined)]


def senders(overlay: Sequence[tf.NodeDef]) -> list[str]:
    return [node.name for node in overlay if node.op == "Send"]


def _ordered_ops(inlined: InlinedGraph, prefix: str) -> dict[str, Frames]:
    """List the collectives and calls of one graph or body, with the v1 loops around each."""
    ordered = {}
    for name in inlined.collectives:
        while name and prefix_of(name) != prefix:
            name = caller_of(name)
        if name:
            ordered[name] = inlined.frames.get(name, ())
    return ordered


def _waiting(running: Nodes) -> list[str]:
    return [name.removesuffix(_TOKEN) for name in running if name.endswith(_TOKEN)]


def _ends(op_name: str, running: Nodes, inlined: InlinedGraph) -> list[str]:
    if op_name not in inlined.frames:
        return [op_name]
    loop = inlined.frames[op_name][:1]
    exits = (node for node in running.values() if node.op in facts.EXITS)
    return sorted(n.name for n in exits if inlined.frames.get(node_name(n.input[0])) == loop)


def _ended(
    name: str, others: Sequence[str], inlined: InlinedGraph, prefix: str
) -> list[tf.NodeDef]:
    """Make nodes of which the last runs after `others`, also if those are in a branch not taken."""
    added, waits = list[tf.NodeDef](), []
    for other in others:
        waits.append(f"^{other}")
        # To wait for a call that is inlined is not to wait for its results.
        call = inlined.calls.get(prefix + other)
        for index, dtype in enumerate(inlined.schema.output_types(call.node) if call else ()):
            result, source = f"{name}/result_{len(added)}", f"{other}:{index}"
            added.append(make_node(result, "Identity", [source], T=tf.as_dtype(dtype)))
            waits.append(f"^{result}")
    return [*added, make_node(name, "ControlTrigger" if waits else "NoOp", waits)]


def _token_sender(op_name: str, after: Sequence[str], inlined: InlinedGraph) -> list[tf.NodeDef]:
    digest = hashlib.sha256(" ".join(after).encode()).hexdigest()[:12]
    name = f"{op_name}{_TOKEN}_after_{digest}"
    ended = _ended(f"{name}/ready", after, inlined, "")
    token = make_const(f"{name}/token", True, tf.bool)
    inputs = [token.name, f"^{ended[-1].name}"]
    return [*ended, token, make_node(name, "Send", inputs, T=tf.bool, **_channel(op_name))]


def _channel(op_name: str) -> dict[str, Any]:
    """Give the attributes by which a ``Send`` and its ``Recv`` meet within one run."""
    devices = {"send_device": _DEVICE, "recv_device": _DEVICE, "send_device_incarnation": 1}
    return {"tensor_name": op_name + _TOKEN, **devices}
