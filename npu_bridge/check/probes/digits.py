"""Runs each op of the forward pass a second time, on the values that the device would give it.

Those *shadows* are kept here and not in the graph, under the checksum of the true value. So they
pass through loops, calls and reshapes unaided, and a tensor that is fed simply has none.
"""

from __future__ import annotations

import functools
import threading
import zlib
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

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
#: The oldest shadows are dropped beyond this. Their ops' inputs are then taken as freshly rounded.
_MAX_BYTES = 512 * 1024**2
#: Of a larger tensor, only so many elements are compared.
_SAMPLE = 1 << 16


class _ProbedInput(NamedTuple):
    tensor: str
    #: The type in which the device holds it, and that in which the op takes it.
    held_as: tf.DType | None
    taken_as: tf.DType | None
    is_computed: bool


class Seen(NamedTuple):
    #: The worst of each tensor.
    differences: dict[str, Difference]
    #: How many of each op's true results are inf or NaN.
    non_finite: dict[str, int]


class DigitsProbe:
    def __init__(self) -> None:
        self._host_ops = HostOps()
        self._lock = threading.Lock()
        self._shadows: OrderedDict[tuple[int, int], Floats] = OrderedDict()
        self._bytes = 0
        self._seen = Seen({}, {})

    def end_step(self) -> Seen:
        with self._lock:
            seen, self._seen = self._seen, Seen({}, {})
            self._shadows.clear()
            self._bytes = 0
        return seen

    def shadow(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        """A pass. The op's users wait for its shadow."""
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

        traits, plan = precision.analysis, precision.analysis.lowering(name)
        inputs = [
            _ProbedInput(
                tensor_name(source := original.input[position]),
                traits[source].rounded_to,
                plan.inputs.get(position) if plan else None,
                scope.roles[source] & (Role.LIVE | Role.VARIABLE) == Role.LIVE,
            )
            for position in positions
        ]
        floats = [_FLOAT] * len(positions)
        sources = [*(node.input[position] for position in positions), *control_inputs(node)]
        take = functools.partial(self._take, inputs)
        taken = self._host_ops.node(f"{node.name}/_npu_shadows", take, sources, floats, floats)
        true = altered(node, node.input, f"{node.name}/_npu_true")
        copy = altered(node, node.input, f"{node.name}/_npu_shadow")
        for index, position in enumerate(positions):
            copy.input[position] = f"{taken.name}:{index}"
        judge = functools.partial(self._judge, name, plan.outputs.get(0) if plan else None)
        pair = [true.name, copy.name]
        judged = self._host_ops.node(f"{node.name}/_npu_judge", judge, pair, [_FLOAT] * 2)
        results = [*(f"{true.name}:{index}" for index in range(len(types))), f"^{judged.name}"]
        end = make_node(node.name, "IdentityN", results, T=type_list(types))
        return [taken, true, copy, judged, end]

    def _take(self, inputs: list[_ProbedInput], *values: Floats) -> list[Floats]:
        shadows = []
        for each, value in zip(inputs, map(np.asarray, values), strict=True):
            shadow = self._shadows.get(_key(value)) if each.is_computed and self._shadows else None
            if shadow is None:
                shadow = _rounded(value, None if each.held_as is each.taken_as else each.held_as)
            if not each.is_computed:  # Its own size may be the cause.
                self._note(each.tensor, Difference.between(_sample(value), _sample(value)))
            shadows.append(_rounded(shadow.reshape(value.shape), each.taken_as))
        return shadows

    def _judge(self, name: str, dtype: tf.DType | None, true: Floats, raw: Floats) -> list[Floats]:
        true, shadow = np.asarray(true), _rounded(np.asarray(raw), dtype)
        if true.shape != shadow.shape:
            return []
        seen = Difference.between(_sample(true), _sample(shadow))
        is_finite = np.isfinite(true)
        seen.non_finite = int(np.count_nonzero(is_finite & ~np.isfinite(shadow)))
        self._note(f"{name}:0", seen)
        with self._lock:
            if not is_finite.all():
                self._seen.non_finite[name] = int(true.size - np.count_nonzero(is_finite))
            # Where the device rounds, an ordinary error is forgotten, so that none builds up.
            if seen.error > (FLOAT16_LIMIT / 4 if dtype else 0) or seen.underflows:
                self._shadows[_key(true)] = np.array(shadow)
                self._bytes += shadow.nbytes
                while self._bytes > _MAX_BYTES and self._shadows:
                    self._bytes -= self._shadows.popitem(last=False)[1].nbytes
        return []

    def _note(self, tensor: str, seen: Difference) -> None:
        with self._lock:
            differences = self._seen.differences
            if tensor not in differences or seen.error > differences[tensor].error:
                differences[tensor] = seen


def _key(values: Floats) -> tuple[int, int]:
    return values.size, zlib.crc32(np.ascontiguousarray(values).data)


def _sample(values: Floats) -> Floats:
    return values.reshape(-1)[:: values.size // _SAMPLE | 1]


def _rounded(values: Floats, dtype: tf.DType | None) -> Floats:
    """What is too large stays as it is: `ranges` reports that, and it would hide all else."""
    if dtype is None:
        return values
    rounded = round_to(values, dtype)
    is_inf = np.isinf(rounded)
    return np.where(is_inf, values, rounded) if is_inf.any() else rounded
