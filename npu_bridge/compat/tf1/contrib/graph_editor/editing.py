"""Copies ops and changes what they read."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.contrib.graph_editor.selection import Ops, as_list, select_ops

# Scripts that edit graphs read an op's outputs under the private name that 1.15 had.
tf.Operation._outputs = property(lambda op: op.outputs)


@dataclass
class SubGraphView:
    ops: Ops


@dataclass
class TransformerInfo:
    _transformed_ops: dict[tf.Operation, tf.Operation]  # Scripts read it under this name.

    def transformed(self, original: Any) -> Any:
        """The copy of an op or a tensor, or None."""
        if not tf.is_tensor(original):
            return self._transformed_ops.get(original)
        copy = self._transformed_ops.get(original.op)
        return None if copy is None else copy.outputs[original.value_index]


def sgv(*selectors: Any, graph: tf.Graph | None = None) -> SubGraphView:
    return SubGraphView(select_ops(*selectors, graph=graph))


def copy_with_input_replacements(
    sgv: Any, replacement_ts: Mapping[tf.Tensor, tf.Tensor]
) -> tuple[SubGraphView, TransformerInfo]:
    """Copy ops within their graph. The copies share what comes from outside, unless replaced."""
    originals = sgv.ops if isinstance(sgv, SubGraphView) else as_list(sgv)
    info = TransformerInfo({})

    def source(tensor: tf.Tensor) -> tf.Tensor:
        copy = info.transformed(tensor)
        return replacement_ts.get(tensor, tensor) if copy is None else copy

    for op in _in_order(originals):
        waits_for = [info.transformed(each) or each for each in op.control_inputs]
        # The name of the original is already a full one.
        with op.graph.name_scope(None), op.graph.control_dependencies(waits_for):
            copy = op.graph.create_op(
                op.type,
                [source(tensor) for tensor in op.inputs],
                [tensor.dtype for tensor in op.outputs],
                name=op.name,
                attrs=dict(op.node_def.attr),
            )
        copy._set_device(op.device)
        for old, new in zip(op.outputs, copy.outputs, strict=True):
            if not replacement_ts:  # A replacement may have another shape.
                new.set_shape(old.shape)
        info._transformed_ops[op] = copy
    return SubGraphView([info.transformed(op) for op in originals]), info


def _in_order(ops: Ops) -> Ops:
    needs = {op: [*(tensor.op for tensor in op.inputs), *op.control_inputs] for op in ops}
    try:
        return [op for op in graphlib.TopologicalSorter(needs).static_order() if op in needs]
    except graphlib.CycleError as error:
        name = error.args[1][0].name
        raise NotImplementedError(f"{name} is part of a loop, which cannot be copied.") from None


def reroute_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """Make the consumers of `ts1` read `ts0` instead, and count the inputs that changed."""
    new_tensors, old_tensors = as_list(ts0), as_list(ts1)
    if len(new_tensors) != len(old_tensors):
        raise ValueError(
            f"ts0 and ts1 must have one length, got {len(new_tensors)} and {len(old_tensors)}."
        )
    allowed = None if can_modify is None else set(as_list(can_modify))
    excluded = set() if cannot_modify is None else set(as_list(cannot_modify))
    changes = [
        (op, index, new)
        for new, old in zip(new_tensors, old_tensors, strict=True)
        for op in dict.fromkeys(old.consumers())
        if new is not old and op not in excluded and (allowed is None or op in allowed)
        for index, tensor in enumerate(op.inputs)
        if tensor is old
    ]
    for op, index, new in changes:
        op._update_input(index, new)
    return len(changes)


def add_control_inputs(op: tf.Operation, cops: Any) -> None:
    op._add_control_inputs(as_list(cops))
