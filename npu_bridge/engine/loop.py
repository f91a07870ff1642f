"""``iterations_per_loop``: one run that takes many training steps.

The loop is one planned step, called repeatedly, so it works for every graph.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.compat.tf1.looping_hooks import LoopResult
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import PLAIN, Backend, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import caller_of
from npu_bridge.graph.nodes import make_node
from npu_bridge.graph.walks import needed_by

#: A run loops when it executes the node of this name.
LOOP_OP_NAME = "IterationOp"
#: A script may make this variable itself, as on a card. It holds the loop size less one.
_SIZE_VARIABLE = "npu_runconfig/iterations_per_loop"
#: Marks a loop op that is a whole step by itself: all else in its runs belongs to hooks.
_WHOLE_STEP_TAG = "_npu_whole_step"
#: A fetch whose own ops read no more elements than this costs next to nothing.
_CHEAP_ELEMENTS = 4096


def make_loop_op(step: Sequence[Any], *, whole_step: bool = False) -> tf.Operation:
    """Group `step` into the op that the device repeats."""
    graph = step[0].graph
    with (
        graph.as_default(),
        graph.name_scope(None),
        graph.control_dependencies(None),
        graph.control_dependencies(step),
    ):
        loop_op = tf.no_op(LOOP_OP_NAME)
    set_tag(loop_op, _WHOLE_STEP_TAG, "yes" if whole_step else "")
    return loop_op


def is_loop_op(node: tf.NodeDef) -> bool:
    """Whether the device repeats `node`, which it knows by its name or its tag."""
    return node.name == LOOP_OP_NAME or _WHOLE_STEP_TAG in node.attr


@dataclass(frozen=True)
class StepLimit:
    """Ends a loop early when the variable node `global_step` reaches `last_step`."""

    global_step: str
    last_step: int


class Loops:
    """The loops of one session."""

    def __init__(
        self, compile: Callable[[RunSubgraph], Step], backend: Backend, default_size: int
    ) -> None:
        self.compile, self.backend = compile, backend
        self.default_size = default_size
        #: By the name of the loop op. The size under None is for all the others.
        self.sizes: dict[str | None, int] = {}
        self.limit: StepLimit | None = None
        #: No loop takes more, whatever its size.
        self.most_steps = sys.maxsize
        #: The most that one step has added to the global step.
        self.stride = 1
        #: The end of input, met inside the previous loop and not yet reported.
        self.end_of_input: tf.errors.OutOfRangeError | None = None
        self.last: LoopResult | None = None

    def plan(self, subgraph: RunSubgraph) -> Step | None:
        """Make the plan of a run that loops, or give None for any other."""
        if self.default_size == 1:
            return None
        loop_ops = tuple(name for name, node in subgraph.ops.items() if is_loop_op(node))
        return (
            _LoopPlan(self, subgraph.device_graph, subgraph.signature, loop_ops)
            if loop_ops
            else None
        )


class _LoopPlan:
    """The plan of a run that holds loop ops. Those of different sizes end together."""

    def __init__(
        self,
        loops: Loops,
        device_graph: DeviceGraph,
        signature: Signature,
        loop_ops: tuple[str, ...],
    ) -> None:
        self._loops, self._device_graph, self._signature = loops, device_graph, signature
        self._loop_ops = loop_ops
        tags = (device_graph.nodes[name].attr.get(_WHOLE_STEP_TAG) for name in loop_ops)
        self._is_whole_step = all(tag is not None and tag.s for tag in tags)
        step_ops = RunSubgraph(device_graph, self._only(loop_ops)).ops
        if any(node.op == "OneShotIterator" for node in step_ops.values()):
            log.warn_once(
                "iterations_per_loop is above 1 and the input is a one-shot iterator. That works "
                "here, but a card aborts: use make_initializable_iterator(), or return the dataset."
            )
        fetches = tuple(name for name in signature.fetches if self._repeats(name, step_ops))
        targets = [name for name in signature.targets if self._repeats(f"^{name}", step_ops)]
        self._repeats_all = fetches == signature.fetches and len(targets) == len(signature.targets)
        self._repeated = signature._replace(
            fetches=fetches, targets=tuple(dict.fromkeys([*targets, *loop_ops]))
        )
        self._step = functools.cache(self._compile)
        self._reader = functools.cache(self._compile_read)

    def __call__(self, feeds: Sequence[Any], request: RunRequest) -> list[Any]:
        loops, limit = self._loops, self._loops.limit
        if loops.end_of_input is not None:
            end, loops.end_of_input = loops.end_of_input, None
            raise end
        last_step = sys.maxsize if limit is None else limit.last_step
        counter = limit.global_step if limit else None
        step = int(self._read(counter)) if counter else 0
        options = _options_until_deadline(request.options)
        plan = functools.partial(self._step, is_plain=not (feeds or request.options))
        sizes = {name: min(self._size_of(name), loops.most_steps) for name in self._loop_ops}
        values, fetched, taken = None, self._repeated.fetches, 0
        try:
            for take_step in self._all_but_last(plan, sizes, counter):
                if step + loops.stride >= last_step:
                    break
                values = take_step(feeds, RunRequest(next(options)))
                taken += 1
                if counter:
                    previous, step = step, int(values[-1])
                    loops.stride = max(loops.stride, step - previous)
            if values is None or step < last_step or not self._repeats_all:
                signature = self._repeated if self._repeats_all else self._signature
                take_step = plan(signature, counter if self._repeats_all else None)
                values = take_step(feeds, RunRequest(next(options), request.metadata))
                fetched, taken, step = signature.fetches, taken + 1, step + loops.stride
        except tf.errors.OutOfRangeError as end:
            if values is None or not (self._is_whole_step and self._repeats_all):
                raise
            loops.end_of_input = end  # Hooks first get to see the last step that was taken.
        finally:
            if values is not None:
                to_come = max(min(max(sizes.values()), (last_step - step) // loops.stride), 1)
                scalars = {n: v for n, v in zip(fetched, values, strict=False) if np.size(v) == 1}
                loops.last = LoopResult(taken, to_come, scalars)
        return values[: len(self._signature.fetches)]

    def _all_but_last(
        self, plan: Callable[..., Step], sizes: dict[str, int], counter: str | None
    ) -> Iterator[Step]:
        ends = [*sorted(set(sizes.values()), reverse=True), 1]
        for steps_left, until in itertools.pairwise(ends):
            begun = tuple(name for name, size in sizes.items() if size >= steps_left)
            signature = self._repeated if begun == self._loop_ops else self._only(begun)
            if steps_left > until:
                yield from itertools.repeat(plan(signature, counter), steps_left - until)

    def _size_of(self, loop_op: str) -> int:
        sizes = self._loops.sizes
        if size := sizes.get(loop_op) or sizes.get(None):
            return size
        if _SIZE_VARIABLE in self._device_graph.nodes:
            with contextlib.suppress(tf.errors.FailedPreconditionError):  # It was never loaded.
                return max(int(self._read(_SIZE_VARIABLE)), 0) + 1
        return self._loops.default_size

    def _only(self, loop_ops: tuple[str, ...]) -> Signature:
        return self._signature._replace(fetches=(), targets=loop_ops)

    def _repeats(self, root: str, step_ops: dict[str, tf.NodeDef]) -> bool:
        """Whether a fetch or target is part of each step, or only of the last.

        A cheap fetch is taken each time, so that its last value is at hand if the input ends.
        """
        needed = needed_by(
            self._device_graph.inlined.nodes,
            [root],
            self._signature.supplied,
            stop=lambda node: node.name in step_ops,
        )
        if any(self._device_graph.inlined.nodes[name].op in facts.HAS_EFFECT for name in needed):
            return not self._is_whole_step
        if any(map(caller_of, needed)):
            return False
        ops = map(self._device_graph.graph.get_operation_by_name, needed)
        sizes = [tensor.shape.num_elements() for op in ops for tensor in op.inputs]
        return None not in sizes and sum(sizes) <= _CHEAP_ELEMENTS

    def _compile(self, signature: Signature, counter: str | None, is_plain: bool) -> Step:
        """Make one step of the loop. With a `counter`, it also fetches that variable afterwards."""
        with self._device_graph.lock:
            signature = signature._replace(is_repeated=is_plain)
            if counter:
                after = [name for name in self._loop_ops if name in signature.targets]
                signature = signature.plus(fetches=[self._add_read(counter, after)])
            return self._loops.compile(RunSubgraph(self._device_graph, signature))

    def _read(self, variable: str) -> Any:
        return self._reader(variable)((), PLAIN)[0]

    def _compile_read(self, variable: str) -> Step:
        with self._device_graph.lock:
            return self._loops.backend.compile(Signature(fetches=(self._add_read(variable, ()),)))

    def _add_read(self, variable: str, after: Sequence[str]) -> str:
        source = self._device_graph.nodes[variable]
        name = "/".join([variable, "_npu_read", *after])
        inputs, dtype = [variable, *(f"^{op}" for op in after)], source.attr["dtype"]
        if source.op in facts.REFERENCE_VARIABLES:
            self._device_graph.add([make_node(name, "Identity", inputs, T=dtype)])
        else:
            self._device_graph.add([make_node(name, "ReadVariableOp", inputs, dtype=dtype)])
        return f"{name}:0"


def _options_until_deadline(serialized: bytes) -> Iterator[bytes]:
    """Yield the options of each step, so that a run's timeout holds for all steps together."""
    options = tf.RunOptions.FromString(serialized)
    if options.timeout_in_ms <= 0:
        return itertools.repeat(serialized)
    deadline = time.monotonic() + options.timeout_in_ms / 1000

    def with_time_left() -> bytes:
        options.timeout_in_ms = math.ceil((deadline - time.monotonic()) * 1000)
        if options.timeout_in_ms <= 0:
            raise tf.errors.DeadlineExceededError(None, None, "The loop has timed out.")
        return options.SerializeToString()

    return iter(with_time_left, None)
