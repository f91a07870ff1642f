"""Runs a program, each of its parts in a `DeviceSession` on that part's device."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import must_be, show
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.ge.parts import cut_out, receiver_name, sender, sender_name
from npu_bridge.ge.program import Program, Shard
from npu_bridge.ge.segments import Segment, find_segments
from npu_bridge.ge.store import Placement, Store, Value
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.ge.tensors import infer_tensors
from npu_bridge.ge.variables import VariableSlice, slice_of
from npu_bridge.graph import facts
from npu_bridge.models.arrays import array_for
from npu_bridge.models.reading import import_graph
from npu_bridge.models.weights import assignment, reading
from npu_bridge.options import Options

Inputs = Sequence[Any] | Mapping[str, Any]


class Stores:
    """The variables that a graph sees: the session's, and its own frozen weights."""

    def __init__(self, shared: Store) -> None:
        self.shared, self.own = shared, Store()

    def of(self, held: VariableSlice) -> Store:
        return self.shared if held.is_shared else self.own


class _Part:
    """One shard's session, with its copies of the variables."""

    def __init__(
        self, graph_def: tf.GraphDef, device: runtime.Device, options: Options, stores: Stores
    ) -> None:
        variables = [node for node in graph_def.node if node.op in facts.VARIABLES]
        self.slices = {node.name: slice_of(node) for node in variables}
        self._stores = stores
        self._versions = dict.fromkeys(self.slices, 0)
        self._assignments = {node.name: assignment(node) for node in variables}
        self._reads = {node.name: reading(node, "copy_out") for node in variables}
        for name, read in self._reads.items():
            graph_def.node.extend([read, *self._assignments[name]])
        graph = import_graph(graph_def, "The graph")
        self.session = DeviceSession(graph, options, device=device)

    def refresh_variables(self) -> None:
        """Take the values that other graphs have changed."""
        feeds, targets, versions = {}, [], {}
        for name, held in self.slices.items():
            store = self._stores.of(held)
            if self._versions[name] != (version := store.versions[held.name]):
                versions[name] = version
                if (value := store.share_of(held)) is not None:
                    placeholder, assign = self._assignments[name]
                    feeds[f"{placeholder.name}:0"] = value
                    targets.append(assign.name)
        if targets:
            self.session.run(Signature(tuple(feeds), (), tuple(targets)), list(feeds.values()))
        self._versions |= versions

    def record_writes(self, written: set[str]) -> None:
        for name in written.intersection(self.slices):
            held = self.slices[name]
            store = self._stores.of(held)
            store.record_write(held.name, functools.partial(self._read, name))
            self._versions[name] = store.versions[held.name]

    def _read(self, name: str) -> Value:
        with contextlib.suppress(tf.errors.FailedPreconditionError):  # It is not initialized.
            [value] = self.session.run(Signature(fetches=(f"{self._reads[name].name}:0",)), ())
            return _as_array(value)
        return None


class Executable:
    """A loaded program. Its segments run one by one, and pass tensors through the host."""

    def __init__(self, name: str, program: Program, stores: Stores, precision: str | None) -> None:
        self._name, self._program, self._stores = name, program, stores
        self._ports = program.ports()
        tensors = infer_tensors(program)
        structure = GraphStructure(program, tensors)
        self._written = structure.written
        self._segments = find_segments(program, structure)
        self._steps = [self._step(segment, structure) for segment in self._segments]
        last_uses = {tensor: i for i, (feeds, _) in enumerate(self._steps) for tensor in feeds}
        self._freed_after = defaultdict(list)
        for tensor in last_uses.keys() - set(program.outputs):
            self._freed_after[last_uses[tensor]].append(tensor)

        piece_of = {n: i for i, segment in enumerate(self._segments) for n in segment.nodes}
        members: dict[Shard, list[str]] = defaultdict(list)
        senders: dict[Shard, list[tf.NodeDef]] = defaultdict(list)
        for segment in self._segments:
            members[segment.shard] += segment.nodes
            senders[segment.shard] += (sender(tensor, tensors) for tensor in segment.sends)
        # The store charges for the variables.
        options = Options(precision_mode=precision, variable_placement="Host")
        self._parts = {}
        for shard, names in members.items():
            nodes = cut_out(program, structure, tensors, names, piece_of)
            graph_def = program.graph_def(nodes + senders[shard])
            device = runtime.get_device(program.layout.device_of(shard))
            self._parts[shard] = _Part(graph_def, device, options, stores)
        self._placements = self._find_placements()

    def run(self, inputs: Inputs) -> list[NDArray[Any]]:
        values = self._checked(inputs)
        for store, placements in self._placements.items():
            store.charge(placements, f"the weights of the graph {show(self._name)}")
        # Nothing runs, and so nothing changes, unless every part has room.
        for segment, (_, signature) in zip(self._segments, self._steps, strict=True):
            self._parts[segment.shard].session.prepare(signature)
        for part in self._parts.values():
            part.refresh_variables()
        try:
            for index, (feeds, signature) in enumerate(self._steps):
                segment = self._segments[index]
                session = self._parts[segment.shard].session
                results = session.run(signature, [values[tensor] for tensor in feeds])
                values.update(zip(segment.sends, map(_as_array, results), strict=True))
                for tensor in self._freed_after[index]:
                    del values[tensor]
        finally:
            for part in self._parts.values():
                part.record_writes(self._written)
        return [values[tensor] for tensor in self._program.outputs]

    def save_variables(self) -> None:
        """Move to the store the values of which it may hold the only copy."""
        for part in self._parts.values():
            for name in self._written.intersection(part.slices):
                self._stores.of(part.slices[name]).get(part.slices[name].name)

    def close(self) -> None:
        for part in self._parts.values():
            part.session.close()
        self._stores.own.uncharge()

    def _step(self, segment: Segment, structure: GraphStructure) -> tuple[list[str], Signature]:
        """Return the tensors that a segment is fed, and the signature of its run."""
        floating = set(structure.floating_sources(segment.nodes))
        inputs = [f"{name}:0" for _, name, _ in self._program.inputs if name in floating]
        feeds = (*inputs, *(f"{receiver_name(tensor)}:0" for tensor in segment.receives))
        fetches = tuple(f"{sender_name(tensor)}:0" for tensor in segment.sends)
        signature = Signature(feeds, fetches, tuple(segment.targets))
        return [*inputs, *segment.receives], signature

    def _find_placements(self) -> dict[Store, dict[str, Placement]]:
        copies = {
            (held.name, part.session.device, str(held.region)): held
            for part in self._parts.values()
            for held in part.slices.values()
        }
        placements: dict[Store, dict[str, Placement]] = defaultdict(lambda: defaultdict(list))
        for (name, device, _), held in copies.items():
            placements[self._stores.of(held)][name].append((device, held.nbytes))
        return placements

    def _checked(self, inputs: Inputs) -> dict[str, NDArray[Any]]:
        names = [port.name for port in self._ports]
        if isinstance(inputs, Mapping):
            if set(inputs) != set(names):
                raise ValueError(must_be("The keys of inputs", str(names), list(inputs)))
            inputs = [inputs[name] for name in names]
        if not isinstance(inputs, list | tuple):
            raise TypeError(must_be("inputs", "a list or a dict of arrays", inputs))
        if len(inputs) != len(names):
            raise ValueError(
                must_be("The number of inputs", f"one for each of {names}", len(inputs))
            )
        arrays = [array_for(p, v) for p, v in zip(self._ports, inputs, strict=True)]
        arguments = zip(self._program.inputs, arrays, strict=True)
        rows = {argument.name: len(array) for argument, array in arguments if argument.is_batch}
        if len(set(rows.values())) > 1:
            raise ValueError(must_be("The inputs' rows", "equal, for replicas to divide", rows))
        return {port.tensor: array for port, array in zip(self._ports, arrays, strict=True)}


def _as_array(value: Any) -> NDArray[Any]:
    return np.asarray(value, object if isinstance(value, bytes) else None)
