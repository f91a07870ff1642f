"""Taps: the nodes that hand an op's tensors to Python, for a dump."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine.backend.host_ops import HostOps
from npu_bridge.engine.observers.dump.operands import Operand
from npu_bridge.engine.observers.dump.writer import StepWriter
from npu_bridge.engine.passes import positions
from npu_bridge.engine.passes.precision.lowering import SILENT
from npu_bridge.graph.imported import shown_type
from npu_bridge.graph.inlined import InlinedGraph, prefix_of, shown
from npu_bridge.graph.nodes import altered, make_node, node_name, type_list

TAP_MARK = "/_npu_dump"

Values = dict[Operand, Any]
#: Says whether the values of an op, in a step of this number, are to be written.
Filter = Callable[[int, Values], bool]


class Tap(NamedTuple):
    #: The op, by its name in the inlined graph.
    name: str
    operands: Sequence[Operand]
    keep: Filter | None = None
    #: Whether the op is a product whose own rounding must not run, since a bias takes its sum.
    is_fused: bool = False


class _OpenStep(NamedTuple):
    writer: StepWriter
    #: The values of reference variables before the step.
    at_start: dict[str, Any]


class Taps:
    """The taps of one kind of dump, in one session."""

    def __init__(self, kind: str) -> None:
        self._suffix = f"{TAP_MARK}_{kind}"
        self._host_ops = HostOps()
        self._steps: dict[int, _OpenStep] = {}

    def beside(self, tap: Tap, inlined: InlinedGraph) -> list[tf.NodeDef]:
        """Make nodes that leave the op as it is. The last is the tap, which must be made to run."""
        digest = hashlib.sha256(repr(tap.operands).encode()).hexdigest()[:12]
        op_name = tap.name.removeprefix(prefix_of(tap.name)) + (SILENT if tap.is_fused else "")
        return self._nodes(tap, inlined, f"{op_name}{self._suffix}_{digest}", op_name)

    def around(self, tap: Tap, node: tf.NodeDef, inlined: InlinedGraph) -> list[tf.NodeDef]:
        """Make the nodes that replace `node` in a function. Its users wait for the tap."""
        moved = altered(node, node.input, f"{node.name}/_npu_before{self._suffix[len(TAP_MARK) :]}")
        added = self._nodes(tap, inlined, node.name + self._suffix, moved.name)
        types, wait = inlined.schema.output_types(node), f"^{added[-1].name}"
        results = [f"{moved.name}:{index}" for index in range(len(types))]
        if not results:
            return [moved, *added, make_node(node.name, "NoOp", [wait])]
        return [
            moved,
            *added,
            make_node(node.name, "IdentityN", [*results, wait], T=type_list(types)),
        ]

    @contextmanager
    def writing_to(self, writer: StepWriter, at_start: dict[str, Any]) -> Iterator[None]:
        """Send the taps' tensors to `writer` while its step runs."""
        self._steps[writer.step] = _OpenStep(writer, at_start)
        has_run = False
        try:
            yield
            has_run = True
        except tf.errors.OutOfRangeError:  # The input has ended, so this was no step.
            writer.discard()
            raise
        finally:
            del self._steps[writer.step]
            writer.finish(has_run=has_run)

    def _nodes(self, tap: Tap, inlined: InlinedGraph, name: str, op_name: str) -> list[tf.NodeDef]:
        """Make the tap's nodes, for an op that runs under the name `op_name`."""
        added: list[tf.NodeDef] = []
        wired = [operand for operand in tap.operands if operand.is_wired]
        sources = [
            operand.tensor.replace(tap.name, op_name, 1)
            if node_name(operand.tensor) == tap.name
            else operand.tensor.removeprefix(prefix_of(tap.name))
            for operand in wired
        ]
        inputs = [positions.position_of(tap.name, inlined, added), *sources, f"^{op_name}"]
        types = [dtype.as_datatype_enum for dtype in (positions.TYPE, *(k.dtype for k in wired))]
        receive = functools.partial(self._receive, tap, shown_type(inlined.nodes[tap.name]))
        return [*added, self._host_ops.node(name, receive, inputs, types)]

    def _receive(self, tap: Tap, op_type: str, position: Any, *arrays: Any) -> list[Any]:
        number, *iteration = position.tolist()
        if (step := self._steps.get(number)) is None:  # It is not dumped, or it has failed.
            return []
        received = map(np.asarray, arrays)
        values: Values = {}
        for operand in tap.operands:
            seen = next(received) if operand.is_wired else None
            value = step.at_start.get(operand.variable or "")
            if value is not None and (seen is None or seen.size == np.size(value)):
                values[operand] = np.reshape(value, np.shape(value if seen is None else seen))
            elif seen is not None:
                values[operand] = seen
        if tap.keep is None or tap.keep(number, values):
            step.writer.write(shown(tap.name), op_type, iteration, values)
        return []
