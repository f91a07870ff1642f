"""Nodes that hand the tensors of ops to Python. They run only as the extra targets of a step."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine.dump.iterations import IterationCounters
from npu_bridge.engine.dump.operands import Operand
from npu_bridge.engine.dump.writer import StepWriter
from npu_bridge.engine.host_ops import HostOps
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import make_node
from npu_bridge.engine.signature import Signature

TAP_MARK = "/_npu_dump"

Values = dict[Operand, Any]
#: Says whether the values of an op, in a step of this number, are to be written.
Filter = Callable[[int, Values], bool]


class Taps:
    """The taps of one plan, for one kind of dump."""

    def __init__(self, mirror: Mirror, needed: Collection[str], serial: int) -> None:
        self.targets: tuple[str, ...] = ()
        self._mirror = mirror
        self._suffix = f"{TAP_MARK}_{serial}"
        self._counters = IterationCounters(mirror, needed, f"{self._suffix}_loop")
        self._host_ops = HostOps()
        self._taps: list[tf.NodeDef] = []
        self._variables: dict[str, None] = {}
        self._compile = functools.cache(lambda names: mirror.compile(Signature(fetches=names)))
        self._one_step_at_a_time = threading.Lock()
        self._writer: StepWriter | None = None
        self._at_start: dict[str, Any] = {}

    def add(self, name: str, operands: Sequence[Operand], keep: Filter | None = None) -> None:
        wired = [(operand.tensor, operand.dtype) for operand in operands if operand.is_wired]
        if counter := self._counters.counter_for(name):
            wired.append((counter, tf.int64))
        self._variables |= dict.fromkeys(k.variable for k in operands if k.variable)
        self._taps.append(
            self._host_ops.node(
                name + self._suffix,
                functools.partial(self._receive, name, operands, keep),
                [*(tensor for tensor, _ in wired), f"^{name}"],
                [dtype.as_datatype_enum for _, dtype in wired],
            )
        )

    def install(self) -> None:
        """Put the taps that were added into the mirror."""
        checks = [
            make_node(
                name + f"{TAP_MARK}_is_set",
                "IsVariableInitialized",
                [name],
                dtype=self._mirror.nodes[name].attr["dtype"],
            )
            for name in self._variables
        ]
        self._mirror.add([*self._counters.nodes, *checks, *self._taps])
        self.targets = tuple(tap.name for tap in self._taps)

    @contextmanager
    def writing_to(self, writer: StepWriter) -> Iterator[None]:
        """The context in which to run a step that has `targets`."""
        with self._one_step_at_a_time:
            self._at_start, self._writer = self._read_variables(), writer
            try:
                yield
            except tf.errors.OutOfRangeError:  # The input has ended, so this was no step.
                writer.discard()
                raise
            finally:
                self._at_start, self._writer = {}, None
                writer.finish()

    def _read_variables(self) -> dict[str, Any]:
        if not self._variables:
            return {}
        are_set = self._compile(tuple(f"{name}{TAP_MARK}_is_set:0" for name in self._variables))()
        names = [name for name, is_set in zip(self._variables, are_set, strict=True) if is_set]
        values = self._compile(tuple(f"{name}:0" for name in names))() if names else []
        # What is fetched can be the variable's own memory.
        return dict(zip(names, map(np.array, values), strict=True))

    def _receive(
        self, name: str, operands: Sequence[Operand], keep: Filter | None, *arrays: Any
    ) -> list[Any]:
        writer = self._writer
        if writer is None:  # The step has failed, and is over.
            return []
        received = map(np.asarray, arrays)
        values: Values = {}
        for operand in operands:
            seen = next(received) if operand.is_wired else None
            value = self._at_start.get(operand.variable or "")
            if value is not None and (seen is None or seen.size == np.size(value)):
                values[operand] = np.reshape(value, np.shape(value if seen is None else seen))
            elif seen is not None:
                values[operand] = seen
        if keep is None or keep(writer.step, values):
            iteration = [int(index) for index in next(received, ())]
            writer.write(name, self._mirror.originals[name].op, iteration, values)
        return []
