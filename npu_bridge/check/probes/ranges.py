"""Measures the sizes of the values that the device would hold in 16 bits."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.probes.indices import EXACT_IN_BFLOAT16
from npu_bridge.compare.accuracy.difference import LEAST_NORMAL, flush_errors
from npu_bridge.engine.passes.precision import HostRounder, Precision, RoundingSite
from npu_bridge.engine.passes.precision.lowering import summing_in_float32
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.nodes import altered
from npu_bridge.graph.roles import Role
from npu_bridge.ops import rounding

_HALF, _FLOAT = tf.float16.as_datatype_enum, tf.float32.as_datatype_enum
_CANNOT_OVERFLOW = facts.MOVES | (facts.SELECTS - facts.Ops("Select")) | facts.STATEFUL


@dataclass
class ValueRange:
    """Statistics of the values at one point where the device rounds."""

    peak: float = 0.0
    #: For gradients: the sums of the absolute values, of their squares, and of what float16 loses.
    magnitude: float = 0.0
    energy: float = 0.0
    lost: float = 0.0
    #: The most infs and NaNs in one tensor.
    non_finite: int = 0

    def add(self, other: ValueRange) -> None:
        self.peak = max(self.peak, other.peak)
        self.non_finite = max(self.non_finite, other.non_finite)
        self.magnitude += other.magnitude
        self.energy += other.energy
        self.lost += other.lost

    def overflows(self, dtype: tf.DType) -> bool:
        is_near = self.peak > rounding.largest(dtype)
        return is_near and bool(np.isinf(rounding.round_to(self.peak, dtype)))


class RangeProbe(HostRounder):
    """Measures where the device would round, and leaves the values as they are."""

    shares_inputs = False
    only_measures = True

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._this_step: dict[RoundingSite, ValueRange] = {}
        #: Each site's position in the order of the data flow.
        self.order: dict[RoundingSite, int] = {}
        #: The ops whose results the script itself declares float16.
        self.declared: set[str] = set()
        #: The forward ops at which rounding changes a whole number: that, and what it becomes.
        self.inexact: dict[str, tuple[float, float]] = {}

    def round(self, name: str, source: str, site: RoundingSite) -> tf.NodeDef:
        self.order.setdefault(site, len(self.order))
        return super().round(name, source, site)

    def apply(self, site: RoundingSite, values: rounding.Floats) -> rounding.Floats:
        sizes = np.abs(np.ravel(values))
        if not math.isfinite(peak := float(sizes.max(initial=0))):
            sizes = sizes[np.isfinite(sizes)]
            peak = float(sizes.max(initial=0))
        seen = ValueRange(peak, non_finite=values.size - sizes.size)
        if site.is_gradient and site.dtype == tf.float16:  # bfloat16 has float32's range.
            seen.magnitude = float(sizes.sum(dtype=np.float64))
            seen.energy = float(np.einsum("i,i", sizes, sizes, dtype=np.float64))
            seen.lost = float(np.abs(flush_errors(np.minimum(sizes, LEAST_NORMAL))).sum())
        if not site.is_gradient and seen.peak > EXACT_IN_BFLOAT16 and site.node not in self.inexact:
            whole = sizes[(sizes > EXACT_IN_BFLOAT16) & (sizes == np.rint(sizes))]
            rounded, _ = rounding.saturate_to(whole, site.dtype)
            for index in np.flatnonzero(rounded != whole)[:1]:
                self.inexact[site.node] = float(whole[index]), float(rounded[index])
        with self._lock:
            self._this_step.setdefault(site, ValueRange()).add(seen)
        if site.is_silent and seen.overflows(site.dtype):
            # Saturate as the device does, or all that follows a mask would seem to overflow.
            return rounding.saturate_to(values, site.dtype)[0]
        return values

    def end_step(self) -> dict[RoundingSite, ValueRange]:
        with self._lock:
            seen, self._this_step = self._this_step, {}
        return seen

    def measure_declared(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        """A pass: compute a float16 op in float32, and measure it before it is cast back."""
        name, inlined = scope.prefix + node.name, scope.inlined
        if name not in inlined.nodes or name in inlined.calls:
            return [node]
        if inlined.schema.output_types(node) != [_HALF]:
            return [node]
        added: list[tf.NodeDef] = []
        is_computed = node.op not in _CANNOT_OVERFLOW and card_ops.of(node.op)
        if is_computed and all(inlined.schema.data_positions(node, tf.float16)):
            *added, node = summing_in_float32(node, scope)
        if node.op != "Cast":
            return [node]
        source = node.input[0]
        if node.attr["SrcT"].type != _FLOAT:
            if tf.as_dtype(node.attr["SrcT"].type).size < 2:
                return [node]
            wide = altered(node, node.input, f"{node.name}/_npu_wide")
            node, source = altered(node, node.input), wide.name
            wide.attr["DstT"].type = node.attr["SrcT"].type = _FLOAT
            added.append(wide)
        elif scope.depends_on_timing(source):
            source = scope.as_read_by(node, 0, added)
        role, original = scope.roles[name], inlined.nodes[name]
        is_mask = bool(precision and precision.analysis[name].mask)
        is_silent = Role.VARIES not in role or is_mask
        site = RoundingSite(name, original.op, False, Role.GRADIENT in role, tf.float16, is_silent)
        self.declared.add(name)
        added.append(self.round(f"{node.name}/_npu_measured", source, site))
        return [*added, altered(node, [added[-1].name, *node.input[1:]])]
