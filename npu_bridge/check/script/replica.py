"""Records the weights and the batches of one rank, for the comparison with the other ranks."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.report import locations
from npu_bridge.check.report.replicas import Replica
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compat import function_calls
from npu_bridge.distributed.collectives import COLLECTIVE_TAG
from npu_bridge.engine.observers import also_fetching
from npu_bridge.engine.planning.signature import PLAIN, Compile, RunRequest, Signature, Step
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, make_node, node_name, tensor_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.walks import needed_by

_TAKES_A_PART = facts.Ops("Gather GatherNd Slice Split SplitV StridedSlice Unpack")
_CARRIES_DATA = facts.MOVES | facts.Ops("Cast")


def recording(replica: Replica, graph: StepGraph, compile: Compile) -> Compile:
    """Return a `compile` whose steps also record into `replica`."""
    is_function = graph.device_graph.graph.building_function
    # Under a tape, it is the forward function that reads the weights.
    if not (graph.is_training or is_function):
        return compile
    weights = [n for n, node in graph.nodes.items() if _is_weight(graph, node)]
    read = _function_reader(graph, weights) if is_function else _reader(graph, weights, compile)
    if graph.is_training:
        replica.is_eager = is_function
        replica.trains_alone |= _trains_alone(graph)
        replica.may_differ |= _mixes_ranks(graph)
    tensors = _batch_tensors(graph) if graph.is_training else None

    def record_batch(feeds: Sequence[Any], values: list[Any]) -> None:
        fed = zip(graph.signature.feeds, feeds, strict=False)
        batch = [*(value for name, value in fed if graph.uses(name) and np.ndim(value)), *values]
        if graph.is_training:
            replica.batches.append(_checksum(batch) if batch and tensors is not None else None)
            if replica.file is None:
                replica.file, replica.line = locations.current_line() or (None, None)

    def compile_recorded(signature: Signature) -> Step:
        step = also_fetching(signature, compile, tensors or (), record_batch)

        def recorded_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            if len(replica.weights) == len(replica.batches):
                replica.weights.append({})
            replica.weights[-1] |= {name: _checksum([value]) for name, value in read().items()}
            return step(feeds, request)

        return recorded_step

    return compile_recorded


def _is_weight(graph: StepGraph, node: tf.NodeDef) -> bool:
    is_variable = node.op in facts.VARIABLES and not graph.is_in_function(node.name)
    return is_variable and Role.LIVE in graph.roles[node.name]


def _reader(graph: StepGraph, weights: list[str], compile: Compile) -> Callable[[], dict[str, Any]]:
    """Read a session's weights in a run of their own: in the step, an update might come first."""
    reads = [
        make_node(f"{name}/_npu_checksum", "ReadVariableOp", [name], dtype=node.attr["dtype"])
        if (node := graph.nodes[name]).op not in facts.REFERENCE_VARIABLES
        else node
        for name in weights
    ]
    graph.device_graph.add(reads)
    step = compile(Signature(fetches=tuple(f"{node.name}:0" for node in reads))) if reads else None

    def read() -> dict[str, Any]:
        try:
            return dict(zip(weights, step((), PLAIN), strict=True)) if step else {}
        except tf.errors.OpError:  # One is not initialized, which the step itself reports.
            return {}

    return read


def _function_reader(graph: StepGraph, weights: list[str]) -> Callable[[], dict[str, Any]]:
    function = graph.device_graph.graph
    by_handle = function_calls.variables_by_handle(function)
    variables = {
        graph.nodes[inner.op.name].attr["shared_name"].s.decode(): by_handle[id(outer)]
        for outer, inner in function.captures
        if inner.op.name in weights and id(outer) in by_handle
    }
    return lambda: {name: variable.numpy() for name, variable in variables.items()}


def _trains_alone(graph: StepGraph) -> bool:
    """Whether the step updates weights, and no gradient passes through a collective."""
    updates = (node for node in graph.nodes.values() if node.op in facts.UPDATES_VARIABLE)
    if not any(Role.LIVE in graph.roles[node.input[0]] for node in updates):
        return False
    after = graph.downstream(name for name in graph.nodes if Role.GRADIENT in graph.roles[name])
    return after.isdisjoint(graph.device_graph.inlined.collectives)


def _mixes_ranks(graph: StepGraph) -> bool:
    """Whether the model is split over the ranks, or the script averages the weights themselves."""
    inlined, roles = graph.device_graph.inlined, graph.roles
    for name in inlined.collectives:
        if json.loads(inlined.nodes[name].attr[COLLECTIVE_TAG].s)["kind"] == "broadcast":
            continue
        if roles[name] & (Role.GRADIENT | Role.AFTER_GRADIENT):
            continue
        if name in graph.nodes:
            forward = graph.downstream([name])
            if any(inlined.nodes[n].op in facts.CUBE for n in forward) or any(
                roles.gradients.forward_of(n) == name for n in graph.nodes
            ):
                return True
        elif Role.AFTER_CUBE not in roles[name]:
            sources = (inlined.nodes[n] for n in needed_by(inlined.nodes, [name]))
            if any(_is_weight(graph, node) for node in sources):
                return True
    return False


def _batch_tensors(graph: StepGraph) -> list[str] | None:
    """Return what the step reads, and the parts that it takes of that. None if some is hidden."""
    calls = [name for name in graph.model if graph.nodes[name].op in facts.CALLS_PYTHON]
    sources = {*(node.name for node in graph.readers), *calls}
    carried = graph.downstream(
        [*sources, *map(node_name, graph.signature.feeds)],
        stop=lambda name: (
            name in graph.nodes
            and name not in sources
            and graph.nodes[name].op not in _CARRIES_DATA
        ),
    )
    # Each rank may cut its own rows out of a batch that all have read.
    parts = {
        name
        for name in carried & graph.model
        if graph.nodes[name].op in _TAKES_A_PART and Role.VARIABLE not in graph.roles[name]
    }
    used = (tensor_name(source) for node in graph.nodes.values() for source in data_inputs(node))
    tensors = []
    for name in dict.fromkeys(used):
        if node_name(name) not in sources | parts or name in graph.signature.feeds:
            continue
        if not graph.is_in_function(name) and graph.can_fetch(graph.tensor(name)):
            tensors.append(name)
        elif node_name(name) in sources:
            return None
    return tensors


def _checksum(values: Iterable[Any]) -> int:
    checksum = 0
    for value in map(np.asarray, values):
        content = repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
        checksum = zlib.crc32(content, checksum)
    return checksum
