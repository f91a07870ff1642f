"""Runs each op of the forward pass a second time, on the values that the device would give it.

These *device values* are kept outside the graph, keyed by the checksum of the float32 value. So
they need no edges through loops, calls and reshapes, and a fed tensor simply has none.
"""

from __future__ import annotations

import functools
import threading
import zlib
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.probes import indices
from npu_bridge.compare.accuracy.blame import FLOAT16_LIMIT
from npu_bridge.compare.accuracy.difference import Difference
from npu_bridge.engine.backend.host_ops import HostOps
from npu_bridge.engine.passes.precision import Precision
from npu_bridge.engine.passes.precision.lowering import RAW
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.nodes import altered, control_inputs, make_node, tensor_name, type_list
from npu_bridge.graph.roles import Role
from npu_bridge.ops.rounding import Floats, round_to

_FLOAT = tf.float32.as_datatype_enum
_KEEPS_CHECKSUM = facts.VIEWS | facts.CONTAINERS | facts.READS_NO_VALUES | facts.Ops("IdentityN")
#: Beyond this the oldest device values are dropped, and their consumers round the float32 ones.
_MAX_BYTES = 512 * 1024**2
#: About this many elements of a larger tensor are compared.
_SAMPLE = 1 << 16


class _ProbedInput(NamedTuple):
    tensor: str
    #: The type in which the device holds it, and that in which the op takes it.
    held_as: tf.DType | None
    taken_as: tf.DType | None
    is_computed: bool


class StepDifferences(NamedTuple):
    #: Each tensor's largest difference from float32.
    differences: dict[str, Difference]
    #: How many of each op's float32 results are inf or NaN.
    non_finite: dict[str, int]


class DigitsProbe:
    """Measures how far the results of each op in 16 bits are from those in float32."""

    def __init__(self) -> None:
        self.indices = indices.IndexProbe()
        self._host_ops = HostOps()
        self._lock = threading.Lock()
        self._device_values: OrderedDict[tuple[int, int], Floats] = OrderedDict()
        self._bytes = 0
        self._this_step = StepDifferences({}, {})

    def end_step(self) -> StepDifferences:
        with self._lock:
            seen, self._this_step = self._this_step, StepDifferences({}, {})
            self._device_values.clear()
            self._bytes = 0
        return seen

    def add_rounded_copy(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        """A pass: add a copy of the op that takes device values. The op's consumers wait for it."""
        name, inlined = scope.prefix + node.name.removesuffix(RAW), scope.inlined
        original = inlined.nodes.get(name)
        if precision is None or original is None or original.op != node.op:
            return [node]
        role = scope.roles[name]
        if role & (Role.LIVE | Role.GRADIENT | Role.AFTER_GRADIENT | Role.VARIABLE) != Role.LIVE:
            return [node]
        # Other ops, such as a Cholesky, might refuse what rounding has made of their input.
        if node.op in _KEEPS_CHECKSUM or not card_ops.of(node.op):
            return [node]
        positions, _ = inlined.schema.data_positions(node, tf.float32)
        types = inlined.schema.output_types(node)
        if not positions or types[:1] != [_FLOAT]:
            return [node]

        lowering = precision.analysis.lowering(name)
        inputs = _probed_inputs(original, positions, scope, precision)
        floats = [_FLOAT] * len(positions)
        sources = [*(node.input[position] for position in positions), *control_inputs(node)]
        take = functools.partial(self._device_inputs, inputs)
        taken = self._host_ops.node(f"{node.name}/_npu_inputs", take, sources, floats, floats)
        true = altered(node, node.input, f"{node.name}/_npu_true")
        copy = altered(node, node.input, f"{node.name}/_npu_copy")
        for index, position in enumerate(positions):
            copy.input[position] = f"{taken.name}:{index}"
        compare = functools.partial(
            self._compare, name, lowering.outputs.get(0) if lowering else None
        )
        pair = [true.name, copy.name]
        compared = self._host_ops.node(f"{node.name}/_npu_compare", compare, pair, [_FLOAT] * 2)
        results = [*(f"{true.name}:{index}" for index in range(len(types))), f"^{compared.name}"]
        end = make_node(node.name, "IdentityN", results, T=type_list(types))
        return [taken, true, copy, compared, end]

    def add_index_check(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        """A pass: have an op that reads floats as whole numbers wait for a check of its inputs."""
        name = scope.prefix + node.name
        original, dtype = scope.inlined.nodes.get(name), indices.reads_whole_numbers(node)
        if original is None or dtype is None or original.op != node.op:
            return [node]
        if scope.roles[name] & (Role.LIVE | Role.GRADIENT | Role.AFTER_GRADIENT) != Role.LIVE:
            return [node]
        positions, _ = scope.inlined.schema.data_positions(node, dtype)
        positions = positions or [0]
        if dtype == tf.float16:

            def check(*values: Floats) -> list[Floats]:
                self.indices.measure_declared(name, list(map(np.asarray, values)))
                return []

        elif precision is not None:
            inputs = _probed_inputs(original, positions, scope, precision)
            is_bfloat16 = precision.policy.dtype == tf.bfloat16
            exact = indices.EXACT_IN_BFLOAT16 if is_bfloat16 else indices.EXACT_IN_FLOAT16

            def check(*values: Floats) -> list[Floats]:
                true = list(map(np.asarray, values))
                self.indices.compare(name, exact, true, self._device_inputs(inputs, *true))
                return []

        else:
            return [node]
        sources = [*(node.input[position] for position in positions), *control_inputs(node)]
        types = [dtype.as_datatype_enum] * len(positions)
        checked = self._host_ops.node(f"{node.name}/_npu_indices", check, sources, types)
        return [checked, altered(node, [*node.input, f"^{checked.name}"])]

    def _device_inputs(self, inputs: list[_ProbedInput], *values: Floats) -> list[Floats]:
        results = []
        for each, value in zip(inputs, map(np.asarray, values), strict=True):
            may_be_kept = each.is_computed and self._device_values
            on_device = self._device_values.get(_key(value)) if may_be_kept else None
            if on_device is None:
                on_device = _rounded(value, None if each.held_as is each.taken_as else each.held_as)
            if not each.is_computed:  # A variable's or a constant's size may cause the error.
                self._record(each.tensor, Difference.between(_sample(value), _sample(value)))
            results.append(_rounded(on_device.reshape(value.shape), each.taken_as))
        return results

    def _compare(
        self, name: str, dtype: tf.DType | None, true: Floats, raw: Floats
    ) -> list[Floats]:
        true, on_device = np.asarray(true), _rounded(np.asarray(raw), dtype)
        if true.shape != on_device.shape:
            return []
        seen = Difference.between(_sample(true), _sample(on_device))
        is_finite = np.isfinite(true)
        seen.non_finite = int(np.count_nonzero(is_finite & ~np.isfinite(on_device)))
        self._record(f"{name}:0", seen)
        with self._lock:
            if not is_finite.all():
                self._this_step.non_finite[name] = int(true.size - np.count_nonzero(is_finite))
            # Drop an ordinary rounding error, so that such errors do not add up over many ops.
            if seen.error > (FLOAT16_LIMIT / 4 if dtype else 0) or seen.underflows:
                self._device_values[_key(true)] = np.array(on_device)
                self._bytes += on_device.nbytes
                while self._bytes > _MAX_BYTES and self._device_values:
                    self._bytes -= self._device_values.popitem(last=False)[1].nbytes
        return []

    def _record(self, tensor: str, seen: Difference) -> None:
        with self._lock:
            differences = self._this_step.differences
            if tensor not in differences or seen.error > differences[tensor].error:
                differences[tensor] = seen


def _probed_inputs(
    original: tf.NodeDef, positions: list[int], scope: Scope, precision: Precision
) -> list[_ProbedInput]:
    lowering = precision.analysis.lowering(original.name)
    return [
        _ProbedInput(
            tensor_name(source := original.input[position]),
            precision.analysis[source].rounded_to,
            lowering.inputs.get(position) if lowering else None,
            scope.roles[source] & (Role.LIVE | Role.VARIABLE) == Role.LIVE,
        )
        for position in positions
    ]


def _key(values: Floats) -> tuple[int, int]:
    return values.size, zlib.crc32(np.ascontiguousarray(values).data)


def _sample(values: Floats) -> Floats:
    return values.reshape(-1)[:: values.size // _SAMPLE | 1]


def _rounded(values: Floats, dtype: tf.DType | None) -> Floats:
    """Round to `dtype`, but keep values that overflow: the range probe reports those."""
    if dtype is None:
        return values
    rounded = round_to(values, dtype)
    is_inf = np.isinf(rounded)
    return np.where(is_inf, values, rounded) if is_inf.any() else rounded
