"""Warns when loss scaling skips step after step, or skips a step that still changes state."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import count
from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.engine.observers.observer import also_fetching
from npu_bridge.engine.planning.signature import Compile, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, node_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import origin_of

VERDICT_TAG = "_npu_step_verdict"
#: The usual start at 2^32, halved every second skip, is down to 2^7 by then.
_FIRST_WARNING = 50


def watch_for_skips(verdict: tf.Tensor) -> None:
    """Mark the bool that is False when a step is skipped."""
    if not tf.executing_eagerly() and verdict.graph.is_fetchable(verdict):
        set_tag(verdict.op, VERDICT_TAG, "yes")


def unguarded_updates(subgraph: RunSubgraph) -> dict[str, str]:
    """Find the ops that store the model's values even in a skipped step, with their variables."""
    verdicts = [name for name, node in subgraph.ops.items() if VERDICT_TAG in node.attr]
    if not verdicts:
        return {}
    users: dict[str, list[str]] = defaultdict(list)
    for name, node in subgraph.ops.items():
        for source in node.input:
            users[node_name(source)].append(name)
    for call in subgraph.device_graph.inlined.calls.values():
        if call.node.op in facts.BRANCHING_CALLS:  # Its branches do not take the predicate.
            inside = tuple(map(call.prefix, call.bodies))
            predicate = node_name(call.node.input[0])
            users[predicate] += (other for other in subgraph.ops if other.startswith(inside))
    guarded, roles = reachable(verdicts, users.__getitem__), subgraph.device_graph.roles
    updates = {
        name: origin_of(subgraph.device_graph.inlined.nodes, node.input[0])
        for name, node in subgraph.ops.items()
        if node.op in facts.UPDATES_VARIABLE and name not in guarded
        if any(Role.LIVE in roles[source] for source in data_inputs(node)[1:])
    }
    if not subgraph.device_graph.graph.building_function:
        return {name: variable.name for name, variable in updates.items()}
    # Keras's metrics add to their totals, and are no state of the model.
    return {
        name: variable.attr["shared_name"].s.decode()
        if "shared_name" in variable.attr
        else variable.name
        for name, variable in updates.items()
        if subgraph.ops[name].op != "AssignAddVariableOp"
    }


def listed(variables: Iterable[str]) -> str:
    first, *others = dict.fromkeys(variables)
    return f"{first} and {count(len(others), 'other variable')}" if others else first


class SkipWatcher:
    def __init__(self) -> None:
        self._counters: dict[str, _SkipCounter] = defaultdict(_SkipCounter)
        #: A hook may see a step's global step only in the step after it.
        self._latest_verdicts: deque[bool] = deque(maxlen=2)

    def has_just_skipped(self) -> bool:
        return not all(self._latest_verdicts)

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        verdicts = [
            f"{name}:0" for name in subgraph.nodes if VERDICT_TAG in subgraph.nodes[name].attr
        ]
        verdicts = [name for name in verdicts if name not in subgraph.signature.supplied]
        if not verdicts:
            return compile(subgraph.signature)
        changed = unguarded_updates(subgraph).values()
        warning = changed and (
            f"Loss scaling has skipped a step, which has still updated {listed(changed)}. If its "
            "forward pass overflowed, state such as batch norm's moving statistics is now spoilt, "
            "as it would be on a card. npu-bridge check tells whether it can."
        )

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            for name, is_good in zip(verdicts, values, strict=True):
                self._counters[name](is_good)
                self._latest_verdicts.append(bool(is_good))
                if warning and not is_good:
                    log.warn_once(warning)

        return also_fetching(subgraph.signature, compile, verdicts, receive)

    def close(self) -> None:
        """Do nothing, since it holds no resource."""


class _SkipCounter:
    def __init__(self) -> None:
        self._in_a_row = 0
        self._next_warning = _FIRST_WARNING

    def __call__(self, is_good: bool) -> None:
        self._in_a_row = 0 if is_good else self._in_a_row + 1
        if self._in_a_row >= self._next_warning:
            self._next_warning *= 10
            log.warn(
                f"Loss scaling has skipped {self._in_a_row} steps in a row, so nothing is being "
                "learned. Either the scale is still far too high, or the model overflows or gives "
                "NaN at any scale."
            )
