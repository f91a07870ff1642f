"""Decides, from an op's tensors, whether it overflowed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.dump.operands import INPUT, OUTPUT, UNROUNDED, Operand
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import split_input, user_name
from npu_bridge.ops import rounding

#: The results of these count as ``atomic_overflow``: they are sums over a batch or an axis.
_ACCUMULATING = frozenset(
    {
        *("Sum", "Mean", "UnsortedSegmentSum", "BiasAddGrad", "Conv2DBackpropFilter"),
        *("Conv3DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter"),
    }
)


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
    mirror: Mirror, name: str, operands: Sequence[Operand], mode: str
) -> OverflowTest | None:
    """None if the op cannot overflow in the way that `mode`, a ``dump_debug_mode``, asks for."""
    family = op_lists.family(mirror.originals[name].op)

    def is_wanted(operand: Operand) -> bool:
        is_atomic = operand.side != INPUT and family in _ACCUMULATING
        return mode in ("all", "atomic_overflow" if is_atomic else "aicore_overflow")

    rounded = {k: dtype for k, dtype in _rounded_operands(mirror, name, operands) if is_wanted(k)}
    halves = []
    if family not in op_lists.MOVING and any(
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
    mirror: Mirror, name: str, operands: Sequence[Operand]
) -> Iterator[tuple[Operand, tf.DType]]:
    at_risk = {} if mirror.lowering is None else mirror.lowering.at_risk.get(name, {})
    for tensor, dtype in at_risk.items():
        source, position = split_input(tensor)
        if user_name(source) == name:
            yield Operand(UNROUNDED, position or 0, tensor, tf.float32), dtype
        else:
            yield from ((k, dtype) for k in operands if k.tensor == tensor)
