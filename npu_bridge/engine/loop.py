"""``iterations_per_loop``: one run that takes many training steps.

The loop is one cached executable, called repeatedly, so it works for every graph.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import VARIABLE_OPS, needed_by, node_name
from npu_bridge.engine.signature import Signature
from npu_bridge.engine.steps import StepCompiler
from npu_bridge.tf1.internals import set_tag

#: A run loops when it executes the node of this name.
LOOP_OP_NAME = "IterationOp"
#: The variable that holds the loop size less one.
_SIZE_VARIABLE = "npu_runconfig/iterations_per_loop"
#: Marks a loop op that is a whole step by itself: all else in its runs belongs to hooks.
_WHOLE_STEP_TAG = "_npu_whole_step"
_READ_OPS = VARIABLE_OPS | {
    "ReadVariableOp",
    "IsVariableInitialized",
    "VarIsInitializedOp",
    "RefSwitch",
    "RefIdentity",
}
#: A fetch whose own ops read no more elements than this costs next to nothing.
_CHEAP_ELEMENTS = 4096


def make_loop_op(step: Sequence[Any], *, whole_step: bool = False) -> tf.Operation:
    """Group `step` into the op that the device repeats, and create the loop size's variable."""
    graph = step[0].graph
    make_loop_size_variable(graph)
    with (
        graph.as_default(),
        graph.name_scope(None),
        graph.control_dependencies(None),
        graph.control_dependencies(step),
    ):
        loop_op = tf.no_op(LOOP_OP_NAME)
    set_tag(loop_op, _WHOLE_STEP_TAG, "yes" if whole_step else "")
    return loop_op


def make_loop_size_variable(graph: tf.Graph) -> None:
    """Create the variable that `load_loop_size` sets, unless `graph` has it."""
    if _size_variable(graph) is not None:
        return
    with graph.as_default(), graph.name_scope(None), graph.control_dependencies(None):
        # In no collection: it is never saved, and no initializer of the script resets it.
        size = tf.Variable(
            0,
            trainable=False,
            collections=[],
            name=_SIZE_VARIABLE,
            dtype=tf.int64,
            use_resource=True,
        )
    graph.add_to_collection(("npu_bridge", _SIZE_VARIABLE), size)


def load_loop_size(session: tf.Session, size: int) -> None:
    """Make the loops of `session` take `size` steps, whatever its options say."""
    variable = _size_variable(session.graph)
    if variable is None:
        raise ValueError("The graph has no loop: make_loop_op() must be called first.")
    variable.load(size - 1, session)


def _size_variable(graph: tf.Graph) -> tf.Variable | None:
    # Exports leave out collections whose key is not a string.
    return next(iter(graph.get_collection(("npu_bridge", _SIZE_VARIABLE))), None)


def is_loop_op(node: tf.NodeDef) -> bool:
    """A script that wraps its train op twice gets a second name, but the same tag."""
    return node.name == LOOP_OP_NAME or _WHOLE_STEP_TAG in node.attr


@dataclass(frozen=True)
class StepLimit:
    """Ends a loop early when the variable node `global_step` reaches `last_step`."""

    global_step: str
    last_step: int


class LoopState:
    """What the loops of one session share."""

    def __init__(self, mirror: Mirror, default_size: int) -> None:
        self.default_size = default_size
        self.limit: StepLimit | None = None
        #: The most that one step has added to the global step.
        self.stride = 1
        #: The end of input, met inside the previous loop and not yet reported.
        self.end_of_input: tf.errors.OutOfRangeError | None = None
        self._mirror = mirror
        self._readers: dict[str, Any] = {}

    def size(self) -> int:
        if _SIZE_VARIABLE in self._mirror.nodes:
            loaded = self.read(_SIZE_VARIABLE, "VarIsInitializedOp")
            if loaded:
                return int(self.read(_SIZE_VARIABLE)) + 1
        return self.default_size

    def read(self, variable: str, op: str | None = None) -> Any:
        key = f"{variable}:{op}"
        if key not in self._readers:
            fetch = add_read(self._mirror, variable, op=op)
            self._readers[key] = self._mirror.compile(Signature(fetches=(fetch,)))
        return self._readers[key]()[0]


def add_read(mirror: Mirror, variable: str, *, after: str = "", op: str | None = None) -> str:
    """Add a node that reads `variable`, once the node `after` has run. Gives its tensor."""
    source = mirror.nodes[variable]
    op = op or ("ReadVariableOp" if source.op == "VarHandleOp" else "Identity")
    node = tf.NodeDef(name=f"{variable}/_npu_{op}/{after or 'now'}", op=op, input=[variable])
    if after:
        node.input.append(f"^{after}")
    if op != "VarIsInitializedOp":
        node.attr["T" if op == "Identity" else "dtype"].type = source.attr["dtype"].type
    mirror.add([node])
    return f"{node.name}:0"


class Loop:
    """The plan of a run that holds the loop op."""

    def __init__(
        self,
        mirror: Mirror,
        steps: StepCompiler,
        signature: Signature,
        loop_op: str,
        state: LoopState,
    ) -> None:
        self._state = state
        self._outlook = steps.chooser.outlook
        tag = mirror.nodes[loop_op].attr.get(_WHOLE_STEP_TAG)
        self._is_whole_step = tag is not None and bool(tag.s)
        step_nodes = mirror.needed_by(Signature(signature.feeds, (), (loop_op,)))
        _warn_of_one_shot_iterator(mirror, step_nodes)

        def every_step(sources: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(s for s in sources if self._runs_every_step(mirror, s, step_nodes))

        inner = signature._replace(
            fetches=every_step(signature.fetches),
            targets=tuple(dict.fromkeys((*every_step(signature.targets), loop_op))),
        )
        self._fetch_count = len(signature.fetches)
        self._every_step_is_whole = inner.fetches == signature.fetches and set(
            signature.targets
        ) <= set(inner.targets)
        if state.limit is not None:
            step_after = add_read(mirror, state.limit.global_step, after=loop_op)
            inner = inner._replace(fetches=(*inner.fetches, step_after))
        self._inner = steps.compile(inner)
        self._last = self._inner if self._every_step_is_whole else steps.compile(signature)

    def _runs_every_step(self, mirror: Mirror, source: str, step_nodes: set[str]) -> bool:
        """Whether a fetch or target is part of each step, or only of the last.

        A cheap fetch is taken each time, so that its last value is at hand if the input ends.
        """
        if node_name(source) in step_nodes:
            return True
        extras = needed_by(mirror.nodes, [source]) - step_nodes
        elements = 0
        for name in extras:
            try:
                op = mirror.graph.get_operation_by_name(name)
            except KeyError:  # The engine's own.
                continue
            if op.type not in _READ_OPS and (op.op_def.is_stateful or _writes_reference(op)):
                return not self._is_whole_step
            for tensor in op.inputs:
                size = tensor.shape.num_elements()
                elements += _CHEAP_ELEMENTS + 1 if size is None else size
        return elements <= _CHEAP_ELEMENTS

    def __call__(self, feeds: Sequence[Any], metadata: Any) -> list[Any]:
        state = self._state
        if state.end_of_input is not None:
            end, state.end_of_input = state.end_of_input, None
            raise end
        limit = state.limit
        last_step = sys.maxsize if limit is None else limit.last_step
        step = 0 if limit is None else int(state.read(limit.global_step))
        if limit is not None:
            self._outlook.steps_left = max((last_step - step) // state.stride, 1)
        take_step = self._inner
        values = None
        try:
            for _ in range(state.size() - 1):
                if step + state.stride >= last_step:
                    break
                values = take_step(feeds, None)
                if limit is not None:
                    previous, step = step, int(values[-1])
                    if step - previous > state.stride:
                        state.stride = step - previous
            if values is None or step < last_step or not self._every_step_is_whole:
                values = self._last(feeds, metadata)
        except tf.errors.OutOfRangeError as end:
            if values is None or not (self._is_whole_step and self._every_step_is_whole):
                raise
            state.end_of_input = end  # Hooks first get to see the last step that was taken.
        return values[: self._fetch_count]


def _writes_reference(op: tf.Operation) -> bool:
    return any(argument.is_ref for argument in op.op_def.input_arg)


def _warn_of_one_shot_iterator(mirror: Mirror, step_nodes: set[str]) -> None:
    if any(mirror.nodes[name].op == "OneShotIterator" for name in step_nodes):
        log.warn_once(
            "iterations_per_loop is above 1 and the input is a one-shot iterator. That works here, "
            "but a card aborts: use make_initializable_iterator(), or return the dataset."
        )
