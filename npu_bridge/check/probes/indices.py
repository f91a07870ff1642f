"""Compares what the ops that read floats as whole numbers give on the device and in float32."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.ops.rounding import Floats

#: Up to these, each type holds every whole number.
EXACT_IN_FLOAT16, EXACT_IN_BFLOAT16 = 2048, 256


class Change(NamedTuple):
    """The largest number that has changed. In a tensor declared float16, it is not known."""

    before: float | None
    after: float
    #: Whether all of the tensor's values are whole numbers, as ids are.
    is_whole: bool
    #: Whether the number is beyond those that 16 bits all hold.
    is_large: bool


def reads_whole_numbers(node: tf.NodeDef) -> tf.DType | None:
    """Return the float type that `node` casts to integers or tests for equality, if it does."""
    if node.op == "Cast" and tf.as_dtype(node.attr["DstT"].type).is_integer:
        dtype = tf.as_dtype(node.attr["SrcT"].type)
    elif node.op in ("Equal", "NotEqual"):
        dtype = tf.as_dtype(node.attr["T"].type)
    else:
        return None
    return dtype if dtype in (tf.float32, tf.float16) else None


class IndexProbe:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._this_step: dict[str, Change] = {}

    def end_step(self) -> dict[str, Change]:
        with self._lock:
            seen, self._this_step = self._this_step, {}
        return seen

    def compare(self, name: str, exact: int, true: list[Floats], device: list[Floats]) -> None:
        """Record a change in the result of a cast, which has one input, or of a test, with two."""
        if len(true) == 1:
            is_changed = np.trunc(true[0]) != np.trunc(device[0])
        else:
            is_changed = np.equal(*true) != np.equal(*device)
        before, after, is_changed = np.broadcast_arrays(true[0], device[0], is_changed)
        is_changed = is_changed & np.isfinite(before)
        if is_changed.any():
            at = np.argmax(np.where(is_changed, np.abs(before), -1))
            old, new = float(np.trunc(before.flat[at])), float(np.trunc(after.flat[at]))
            self._record(name, Change(old, new, all(map(_is_whole, true)), abs(old) > exact))

    def measure_declared(self, name: str, values: list[Floats]) -> None:
        """Record float16 inputs that are large enough to have been changed."""
        peak = min(float(np.abs(each).max(initial=0)) for each in values)
        if peak >= EXACT_IN_FLOAT16:
            self._record(name, Change(None, peak, all(map(_is_whole, values)), True))

    def _record(self, name: str, change: Change) -> None:
        with self._lock:
            self._this_step.setdefault(name, change)


def _is_whole(values: Floats) -> bool:
    return bool(np.all(values == np.rint(values)))
