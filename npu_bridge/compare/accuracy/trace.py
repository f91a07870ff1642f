"""The ops of one step, with the difference that was measured at each tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from npu_bridge.compare.accuracy.difference import Difference
from npu_bridge.graph import facts
from npu_bridge.graph.traced_op import TracedOp
from npu_bridge.graph.traversal import reachable

#: The iteration of each loop around an op.
Iteration = tuple[int, ...]
#: By the name of a tensor.
Measurements = Mapping[str, Mapping[Iteration, Difference]]

#: The outputs after so many are statistics, or scratch space that holds anything.
_MEANINGFUL_OUTPUTS = {"FusedBatchNorm": 1, "FusedBatchNormGrad": 3}


def op_of(tensor: str) -> str:
    return tensor.rpartition(":")[0]


def is_meaningful(op: TracedOp, tensor: str) -> bool:
    count = _MEANINGFUL_OUTPUTS.get(facts.family(op.type))
    is_scratch = count is not None and int(tensor.rpartition(":")[2]) >= count
    return not is_scratch and op.type not in facts.CONTAINERS


class Trace:
    """A step's ops, inputs first. One that was not measured passes its inputs on."""

    def __init__(self, ops: Sequence[TracedOp], measured: Measurements) -> None:
        self.ops = {op.name: op for op in ops}
        self._order = {name: index for index, name in enumerate(self.ops)}
        self._measured = {
            tensor: found
            for tensor, found in measured.items()
            if op_of(tensor) in self.ops and is_meaningful(self.ops[op_of(tensor)], tensor)
        }
        self._outputs: dict[str, list[str]] = defaultdict(list)
        for tensor in self._measured:
            self._outputs[op_of(tensor)].append(tensor)
        self._users: dict[str, list[TracedOp]] = defaultdict(list)
        for op in ops:
            for source in self.sources(op):
                if op.type not in facts.READS_NO_VALUES:
                    self._users[source.name].append(op)

    def sources(self, op: TracedOp) -> list[TracedOp]:
        return [self.ops[name] for name in map(op_of, op.inputs) if name in self.ops]

    def users(self, op: TracedOp) -> list[TracedOp]:
        return self._users.get(op.name, [])

    def results(self, op: TracedOp) -> list[tuple[Iteration, Difference]]:
        """Return all that was measured of an op's outputs, the earliest iteration first."""
        found = (pair for t in self._outputs.get(op.name, ()) for pair in self._measured[t].items())
        return sorted(found, key=lambda pair: pair[0])

    def error(self, op: TracedOp) -> float | None:
        return max((seen.error for _, seen in self.results(op)), default=None)

    def given(self, op: TracedOp, iteration: Iteration = ()) -> list[Difference]:
        """Return the nearest measurements of what an op takes in one iteration."""
        found: list[Difference] = []
        pending = [(tensor, op, iteration) for tensor in op.inputs]
        visited: set[tuple[str, Iteration]] = set()
        while pending:
            tensor, user, when = pending.pop()
            source = self.ops.get(op_of(tensor))
            if source is None or source.type in facts.READS_NO_VALUES:
                continue
            if when and self._order[source.name] >= self._order[user.name]:  # A loop's back edge.
                if not when[-1] or when[-1] < iteration[-1]:
                    continue
                when = (*when[:-1], when[-1] - 1)
            if (tensor, when) in visited:
                continue
            visited.add((tensor, when))
            if tensor in self._measured:
                found += _at(self._measured[tensor], when)
            else:
                pending += [(earlier, source, when) for earlier in source.inputs]
        return found

    def reachable_from(
        self, start: TracedOp, neighbours: Callable[[TracedOp], Iterable[TracedOp]]
    ) -> list[TracedOp]:
        """Return `start`, its neighbours and so on, in the order of the data flow."""
        found = reachable([start.name], lambda name: (op.name for op in neighbours(self.ops[name])))
        return [self.ops[name] for name in sorted(found, key=self._order.__getitem__)]


def _at(by_iteration: Mapping[Iteration, Difference], when: Iteration) -> list[Difference]:
    """Pick the measurement from the same iteration of the loops that two ops share, or else all."""
    for depth in range(len(when), -1, -1):
        if when[:depth] in by_iteration:
            return [by_iteration[when[:depth]]]
    return list(by_iteration.values())
