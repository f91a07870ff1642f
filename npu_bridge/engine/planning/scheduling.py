"""Decides from a plan, and never from a clock, which threads run its ops.

Inference and small training steps run *in order*: one op at a time, on the caller's thread, while
a large op still spreads over all cores. That saves the hand-offs between threads, and the order is
the same on every run. The other steps go to TensorFlow's pool, as in a stock session.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.memory.sizes import variable_sizes
from npu_bridge.engine.planning.signature import RunRequest, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.roles import Role
from npu_bridge.graph.walks import needed_by, origin_of
from npu_bridge.ops import native

_ON_CALLER = tf.RunOptions(inter_op_thread_pool=-1).SerializeToString()
_LARGE_BYTES = 1024**2
_WANTS_THREADS = facts.PARALLEL_DATASETS | facts.CALLS_PYTHON


def allows_order(target: str, config: tf.ConfigProto) -> bool:
    """Whether any step of a session can run in order.

    A timeout needs the caller free to watch the clock. The pool's threads flush subnormal numbers
    to zero, and it takes the native library to make the caller's do so too.
    """
    is_left_to_us = config.inter_op_parallelism_threads >= 0 and not target
    return is_left_to_us and config.operation_timeout_in_ms <= 0 and native.available()


def can_run_in_order(subgraph: RunSubgraph, is_deterministic: bool) -> bool:
    """Whether a step should run in order. If `is_deterministic`, any that cannot hang does."""
    ops = subgraph.ops.values()
    if is_deterministic:
        return not any(node.op in facts.BLOCKS for node in ops)
    if any(node.op in facts.MAY_WAIT for node in ops) or _is_large_training(subgraph):
        return False
    readers = (node for node in ops if node.op in facts.READS_ITERATOR)
    iterators = [origin_of(subgraph.device_graph.inlined.nodes, node.input[0]) for node in readers]
    return all(
        iterator.op in facts.ITERATORS
        and not any(node.op in _WANTS_THREADS for node in _pipeline_of(iterator, subgraph))
        for iterator in iterators
    )


def _is_large_training(subgraph: RunSubgraph) -> bool:
    """Whether the step trains with so much work side by side that the inter-op pool is faster."""
    ops = subgraph.ops.values()
    trains = any(Role.GRADIENT in subgraph.device_graph.roles[node.name] for node in ops)
    is_large = trains and sum(variable_sizes(ops).values()) >= _LARGE_BYTES
    return is_large and len(os.sched_getaffinity(0)) > 1


def in_order(step: Step) -> Step:
    flush_subnormals = native.subnormal_switch()

    def ordered_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
        if request.options:
            asked = tf.RunOptions.FromString(request.options)
            if asked.timeout_in_ms > 0 or asked.inter_op_thread_pool:
                return step(feeds, request)
        before = flush_subnormals(native.FLUSHED)
        try:
            # Serialized messages merge when they are joined.
            return step(
                feeds, RunRequest(request.options + _ON_CALLER, request.metadata, request.trace)
            )
        finally:
            flush_subnormals(before)

    return ordered_step


def _pipeline_of(iterator: tf.NodeDef, subgraph: RunSubgraph) -> list[tf.NodeDef]:
    """List the ops of the datasets behind `iterator`, which run on its reader's threads."""
    inlined = subgraph.device_graph.inlined
    datasets = [
        node.input[0]
        for node in inlined.nodes.values()
        if node.op == "MakeIterator" and origin_of(inlined.nodes, node.input[1]) is iterator
    ]
    nodes = [iterator, *(inlined.nodes[name] for name in needed_by(inlined.nodes, datasets))]
    bodies = map(inlined.library.body, inlined.library.behind(nodes))
    return [*nodes, *(node for body in bodies for node in body.nodes)]
