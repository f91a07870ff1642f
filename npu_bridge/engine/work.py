"""Tells the runs that do a model's work, its steps, from initializers, savers and mere reads."""

from __future__ import annotations

import re
from collections.abc import Collection

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.roles import Role

_FILLS_INPUT = re.compile(r"QueueEnqueue|MakeIterator|MultiDeviceIteratorInit")
_ONLY_STORES = re.compile(r"Assign|Const$|Cast$|Placeholder|NoOp$")


def is_step(mirror: Mirror, feeds: Collection[str], needed: Collection[str]) -> bool:
    """Whether a run needs a gradient or a cube op, or computes on fed or iterated data."""
    nodes = [mirror.originals[name] for name in needed if name in mirror.originals]
    if any(
        Role.GRADIENT in mirror.roles[node.name] or op_lists.family(node.op) in op_lists.CUBE
        for node in nodes
    ):
        return True
    # What a saver is fed is a file's name.
    is_fed = any(mirror.graph.get_tensor_by_name(feed).dtype != tf.string for feed in feeds)
    if not (is_fed or any(op_lists.reads_input(node.op) for node in nodes)):
        return False
    fills_input = any(_FILLS_INPUT.match(node.op) for node in nodes)
    return not fills_input and any(_computes(mirror, node) for node in nodes)


def _computes(mirror: Mirror, node: tf.NodeDef) -> bool:
    return (
        Role.LIVE in mirror.roles[node.name]
        and op_lists.family(node.op) not in op_lists.MOVING
        and not _ONLY_STORES.match(node.op)
        and not mirror.schema.op_def(node.op).is_stateful
    )
