"""Finds ops and tensors by name, or by following the edges of a graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show

Ops = list[tf.Operation]


def as_list(items: Any) -> list[Any]:
    """One op or tensor, any number of them, or the ops of a graph, as a list."""
    if isinstance(items, tf.Graph):
        return items.get_operations()
    return [items] if isinstance(items, tf.Operation) or tf.is_tensor(items) else list(items)


def select_ops(*selectors: Any, graph: tf.Graph | None = None) -> Ops:
    """The ops that are given, and those of `graph` whose names match a given pattern."""
    found: Ops = []
    for selector in selectors:
        if not isinstance(selector, str | re.Pattern):
            found += as_list(selector)
        elif graph is None:
            raise ValueError(f"The pattern {show(selector)} needs the argument graph.")
        else:
            found += [op for op in graph.get_operations() if re.search(selector, op.name)]
    return list(dict.fromkeys(found))


def filter_ts(ops: Any, positive_filter: Callable[[tf.Tensor], Any] | bool) -> list[tf.Tensor]:
    """The inputs, then the outputs, of `ops` that pass the filter. True passes all."""
    ops = as_list(ops)
    tensors = [t for op in ops for t in op.inputs] + [t for op in ops for t in op.outputs]
    distinct = list({tensor.name: tensor for tensor in tensors}.values())
    return list(filter(positive_filter, distinct)) if callable(positive_filter) else distinct


def filter_ts_from_regex(ops: Any, regex: str | re.Pattern[str]) -> list[tf.Tensor]:
    return filter_ts(ops, lambda tensor: re.search(regex, tensor.name))


def get_forward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Callable[[tf.Operation], bool] | None = None,
    stop_at_ts: Any = (),
) -> Ops:
    """The ops that depend on `seed_ops`. A tensor among those stands for its consumers."""
    stops = {tensor.name for tensor in as_list(stop_at_ts)}

    def readers(tensors: Iterable[tf.Tensor]) -> Ops:
        return [op for tensor in tensors if tensor.name not in stops for op in tensor.consumers()]

    seeds = [op for s in as_list(seed_ops) for op in (s.consumers() if tf.is_tensor(s) else [s])]
    return _walk(seeds, lambda op: readers(op.outputs), inclusive, within_ops, within_ops_fn)


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Callable[[tf.Operation], bool] | None = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> Ops:
    """The ops on which `seed_ops` depend. A tensor among those stands for its op."""
    stops = {tensor.name for tensor in as_list(stop_at_ts)}

    def sources(op: tf.Operation) -> Ops:
        data = [tensor.op for tensor in op.inputs if tensor.name not in stops]
        return data + op.control_inputs if control_inputs else data

    seeds = [seed.op if tf.is_tensor(seed) else seed for seed in as_list(seed_ops)]
    return _walk(seeds, sources, inclusive, within_ops, within_ops_fn)


def _walk(
    seeds: Ops,
    neighbours: Callable[[tf.Operation], Ops],
    inclusive: bool,
    within: Any,
    accept: Callable[[tf.Operation], bool] | None,
) -> Ops:
    allowed = None if within is None else set(as_list(within))
    reached = [op for op in dict.fromkeys(seeds) if not allowed or op in allowed]
    seen, seed_count = set(reached), len(reached)
    for op in reached:  # The list grows during the loop.
        for near in neighbours(op):
            if near not in seen and (allowed is None or near in allowed):
                seen.add(near)
                if accept is None or accept(near):
                    reached.append(near)
    return reached if inclusive else reached[seed_count:]
