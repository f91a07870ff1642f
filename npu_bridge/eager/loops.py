"""The loop size, and the warning where a card would not take the steps that a function counts.

For each call, a card's host sends as many batches as the loop size, whatever the function takes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from npu_bridge import log
from npu_bridge.base import diagnostics, environment
from npu_bridge.base.messages import count, must_be
from npu_bridge.engine.observers import also_fetching
from npu_bridge.engine.planning.signature import Compile, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import caller_of
from npu_bridge.graph.nodes import node_name, user_name
from npu_bridge.graph.walks import needed_by, origin_of
from npu_bridge.options.rules import is_integer

_VARIABLE = "NPU_LOOP_SIZE"
_MAKES_ITERATOR = facts.ITERATORS | facts.Ops("AnonymousIterator")


class _LoopSize:
    def __init__(self) -> None:
        self.steps, self.has_warned = 1, False
        if text := environment.variable(_VARIABLE):
            self.set(_VARIABLE, int(text) if text.isdecimal() else text)

    def set(self, source: str, value: Any) -> None:
        if is_integer(value) and value >= 1:
            self.steps = int(value)
        else:  # As on a card.
            log.warn(f"{must_be(source, 'an integer >= 1', value)}. It stays {self.steps}.")

    def warn(self, message: str, steps: int) -> None:
        if not self.has_warned:
            self.has_warned = True
            remedy = f"Call npu_device.set_npu_loop_size({steps}) before it, or set {_VARIABLE}."
            kind = diagnostics.Kind.DEVICE_LOOP
            diagnostics.warn(kind, f"{message} {remedy}", remedy, about="set_npu_loop_size")


_loop_size = _LoopSize()


def set_npu_loop_size(loop_size: int) -> None:
    """Set how many steps a card takes in each later call of a function with a training loop."""
    _loop_size.set("loop_size", loop_size.numpy() if hasattr(loop_size, "numpy") else loop_size)


class LoopWatcher:
    """Compares the steps of a function's loops over an iterator with the loop size."""

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        loops = _loops_over_input(subgraph)
        if not loops:
            return compile(subgraph.signature)
        is_repeated_by_card = len(loops) == 1 and _is_all_that_it_does(subgraph, loops[0])

        def receive(feeds: Sequence[Any], counters: list[Any]) -> None:
            steps, size = sum(map(int, counters)), _loop_size.steps
            taken = f"A function's loop has taken {count(steps, 'step')} here, and the loop size is"
            if is_repeated_by_card and steps != size:
                _loop_size.warn(f"{taken} {size}, which a card would take instead.", steps)
            elif steps > size:
                _loop_size.warn(f"{taken} {size}. A card would wait for ever for the rest.", steps)

        return also_fetching(subgraph.signature, compile, [f"{n}:0" for n in loops], receive)

    def close(self) -> None:
        """Do nothing, since it holds no resource."""


def _loops_over_input(subgraph: RunSubgraph) -> list[str]:
    """Find the outermost loops that read an iterator which the function was given."""
    inlined = subgraph.device_graph.inlined
    loops: dict[str, None] = {}
    for name, node in subgraph.ops.items():
        if node.op in facts.READS_ITERATOR and caller_of(name):
            call = inlined.calls[user_name(name)]
            given = (origin_of(inlined.nodes, source).op for source in call.node.input)
            if call.is_loop and not any(op in _MAKES_ITERATOR for op in given):
                loops[call.node.name] = None
    return list(loops)


def _is_all_that_it_does(subgraph: RunSubgraph, loop: str) -> bool:
    """Whether the function returns nothing that it computes, and has no effect after `loop`."""
    nodes, signature = subgraph.device_graph.inlined.nodes, subgraph.signature
    if any(origin_of(nodes, fetch).op != "Const" for fetch in signature.fetches):
        return False
    before = needed_by(nodes, [f"^{loop}"])
    return all(node_name(target) in before for target in signature.targets)
