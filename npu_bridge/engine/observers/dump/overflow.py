"""Decides, from an op's tensors, whether it overflowed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine.observers.dump.operands import INPUT, OUTPUT, UNROUNDED, Operand
from npu_bridge.engine.passes.precision import Precision
from npu_bridge.graph import facts
from npu_bridge.ops import rounding


class OverflowTest(NamedTuple):
    #: The operands that are rounded, and the type that each must fit.
    rounded: dict[Operand, tf.DType]
    #: The outputs that the script itself declares float16.
    halves: list[Operand]

    def is_met(self, values: Mapping[Operand, Any]) -> bool:
        for operand, dtype in self.rounded.items():
            if operand in values and _is_too_large(values[operand], dtype):
                return True
        if not any(np.isinf(values[operand]).any() for operand in self.halves if operand in values):
            return False
        inputs = (v for k, v in values.items() if k.side == INPUT and k.dtype.is_floating)
        return all(np.isfinite(value).all() for value in inputs)


def overflow_test(
    node: tf.NodeDef,
    operands: Sequence[Operand],
    precision: Precision | None,
    mode: str,
    *,
    is_fused: bool,
) -> OverflowTest | None:
    """Make an op's test, or give None if it cannot overflow as ``dump_debug_mode`` asks.

    If the op `is_fused` with its bias, its result is not rounded, so only its inputs are tested.
    """

    def is_wanted(operand: Operand) -> bool:
        if is_fused and operand.side == UNROUNDED:
            return False
        is_atomic = operand.side != INPUT and node.op in facts.ACCUMULATES
        return mode in ("all", "atomic_overflow" if is_atomic else "aicore_overflow")

    at_risk = _rounded_operands(node.name, operands, precision) if precision else ()
    rounded = {operand: dtype for operand, dtype in at_risk if is_wanted(operand)}
    halves = []
    if node.op not in facts.MOVES and any(
        operand.side == INPUT and operand.dtype.is_floating for operand in operands
    ):
        outputs = (operand for operand in operands if operand.side == OUTPUT)
        halves = [k for k in outputs if k.dtype == tf.float16 and is_wanted(k)]
    return OverflowTest(rounded, halves) if rounded or halves else None


def _is_too_large(values: Any, dtype: tf.DType) -> bool:
    limit = rounding.largest(dtype)
    if not values.size or (-limit <= values.min() and values.max() <= limit):
        return False
    return rounding.saturate_to(values, dtype)[1]


def _rounded_operands(
    name: str, operands: Sequence[Operand], precision: Precision
) -> Iterator[tuple[Operand, tf.DType]]:
    risks = precision.risks(name)
    for operand in operands:
        if operand.side == INPUT and operand.position in risks.inputs:
            yield operand, risks.inputs[operand.position]
    for position, (tensor, dtype) in risks.outputs.items():
        yield Operand(UNROUNDED, position, tensor, tf.float32), dtype
