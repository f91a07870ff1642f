"""Replaces each tagged collective with a node that exchanges data among the ranks.

A rank must never get the sum of two different ops, so the ranks compare where each stands among
those of its kind. And they must issue them in one order: see `collective_order`.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.distributed import interrupts, job
from npu_bridge.distributed.collectives import COLLECTIVE_TAG, GUARD_TAG
from npu_bridge.distributed.errors import PeerLeft
from npu_bridge.engine.backend.host_ops import HostOps
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.planning.signature import RunRequest, Step
from npu_bridge.graph.inlined import InlinedGraph, is_collective, shown
from npu_bridge.graph.nodes import make_node, node_name

#: Ranks may number their scopes apart, as in ``tower_1`` or Keras's ``training_2``.
_NUMBERING = re.compile(r"_?[0-9]+")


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
        name = scope.prefix + node.name
        description = json.loads(node.attr[COLLECTIVE_TAG].s) | {
            "place": _place(name, scope.inlined)
        }
        types = list(node.attr["T"].list.type)
        run = functools.partial(self._run, description, shown(name))
        return [self._ops.node(node.name, run, node.input, types, types)]

    def _run(self, description: dict[str, Any], name: str, *values: Any) -> Any:
        try:
            arrays = list(map(np.asarray, values))
            return job.current().run(description, name, arrays, self._timeout)
        except PeerLeft as left:
            log.warn_once(f"{left} It ends here too, after the last step that all ranks took.")
            raise StopIteration(str(left)) from None  # TensorFlow's end of input.


def interruptible(step: Step) -> Step:
    """Wrap a step so that Ctrl-C can end it while it waits for other ranks."""

    def interruptible_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
        with interrupts.passed_to_waits():
            return step(feeds, request)

    return interruptible_step


def _place(name: str, inlined: InlinedGraph) -> str:
    """Identify a collective by its name scope, and by how many like it come before it there."""

    def likeness(name: str) -> tuple[str, bytes, list[int]]:
        attrs = inlined.nodes[name].attr
        scope = _NUMBERING.sub("", shown(name).rpartition("/")[0])
        return scope, attrs[COLLECTIVE_TAG].s, list(attrs["T"].list.type)

    own, earlier = likeness(name), inlined.collectives[: inlined.collectives.index(name)]
    return f"{own[0]}#{sum(likeness(other) == own for other in earlier)}"
