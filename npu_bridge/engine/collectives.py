"""Puts real collectives in the place of the tagged ones, and fixes their order in each plan.

Each has an extra input, its *turn*, and an extra output. A plan connects each output to the next
turn, in the order in which the script made them. So every rank issues them in the same order.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.distributed import interrupts, job
from npu_bridge.distributed.collectives import COLLECTIVE_TAG, GUARD_TAG
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.engine.host_ops import HostOps
from npu_bridge.engine.nodes import data_inputs, make_const, make_node, tensor_name
from npu_bridge.engine.signature import Step

#: The place of a collective among those of its graph. Copies of the node keep it.
ORDER_TAG = "_npu_collective_order"


def is_collective(node: tf.NodeDef) -> bool:
    """In a group of one, the tag is on an ``Identity``, which is all that there is to do."""
    return node.op == "IdentityN" and COLLECTIVE_TAG in node.attr


class Collectives:
    """Those of one session."""

    def __init__(self, timeout: int | None = None) -> None:
        #: How many the graph has.
        self.count = 0
        self._timeout = timeout
        self._ops = HostOps()
        self._failure: BaseException | None = None

    def rewrite(self, nodes: list[tf.NodeDef], top_level: Collection[str] = ()) -> list[tf.NodeDef]:
        """Only those in `top_level` get a turn: no edge can enter a branch or a loop."""
        result = []
        for node in nodes:
            if GUARD_TAG in node.attr:
                waits = [f"^{source.lstrip('^').partition(':')[0]}" for source in node.input]
                result.append(make_node(node.name, "NoOp", dict.fromkeys(waits)))
            elif is_collective(node):
                result += self._replaced(node, node.name in top_level)
            else:
                result.append(node)
        return result

    def _replaced(self, node: tf.NodeDef, has_turn: bool) -> list[tf.NodeDef]:
        self.count += 1
        description = json.loads(node.attr[COLLECTIVE_TAG].s)
        inputs, types = data_inputs(node), list(node.attr["T"].list.type)
        waits = node.input[len(inputs) :]
        turn = make_const(f"{node.name}/_npu_turn", False, tf.bool)
        if has_turn:
            inputs, types = [*inputs, turn.name], [*types, tf.bool.as_datatype_enum]
        else:
            description["node"] = node.name  # The ranks then check that they mean the same one.
        run = functools.partial(self._run, description, node.name, has_turn)
        call = self._ops.node(node.name, run, [*inputs, *waits], types, types)
        call.attr[COLLECTIVE_TAG].CopyFrom(node.attr[COLLECTIVE_TAG])
        if not has_turn:
            return [call]
        call.attr[ORDER_TAG].i = self.count
        return [turn, call]

    def _run(self, description: dict[str, Any], name: str, has_turn: bool, *values: Any) -> Any:
        count = len(values) - has_turn
        try:
            arrays = [np.asarray(value) for value in values[:count]]
            results = job.current().run(description, name, arrays, self._timeout)
        except (CollectiveError, KeyboardInterrupt) as failure:
            self._failure = failure
            raise RuntimeError("A collective has failed.") from None
        return [*results, *values[count:]]

    def guarded(self, step: Step) -> Step:
        """A step that Ctrl-C can end, and that raises a collective's own error."""

        def guarded_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            try:
                with interrupts.passed_to_waits():
                    return step(feeds, metadata)
            except (tf.errors.OpError, RuntimeError):  # Ctrl-C can turn the one into the other.
                failure, self._failure = self._failure, None
                if failure is None:
                    raise
                raise failure from None

        return guarded_step


def in_order(nodes: Mapping[str, tf.NodeDef], needed: Collection[str]) -> list[tf.NodeDef]:
    ordered = [nodes[name] for name in needed if ORDER_TAG in nodes[name].attr]
    return sorted(ordered, key=lambda node: node.attr[ORDER_TAG].i)


def chain(start: str, ordered: Sequence[tf.NodeDef]) -> list[tuple[str, str]]:
    """The connections that give the first its turn after the tensor `start`, and so on."""
    turns = [tensor_name(data_inputs(node)[-1]) for node in ordered]
    ends = [f"{node.name}:{len(data_inputs(node)) - 1}" for node in ordered]
    return list(zip([start, *ends], turns, strict=False))
