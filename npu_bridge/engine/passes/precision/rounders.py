"""The nodes that round a tensor, and those that read and clear the flag that they raise."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.backend.host_ops import HostOps
from npu_bridge.graph.nodes import make_node
from npu_bridge.ops import native, rounding

_FLOAT = [tf.float32.as_datatype_enum]


class RoundingSite(NamedTuple):
    """A place where values are rounded."""

    #: The lowered op, by its name in the inlined graph.
    node: str
    op_type: str
    #: Whether this is an input of that op, and not its result.
    is_input: bool
    is_gradient: bool
    dtype: tf.DType
    #: Whether it raises no flag, as for constants.
    is_silent: bool
    overflow: runtime.Overflow = runtime.Overflow.SATURATES_BY_DEFAULT

    @property
    def gives_inf(self) -> bool:
        """Whether a value that is too large becomes inf here, as things are set now."""
        may = not self.is_silent or self.overflow is runtime.Overflow.INF_BY_DEFAULT
        return may and runtime.overflow_gives_inf(self.overflow)


class Rounder(Protocol):
    """Makes the nodes that round, and those that read and clear a session's overflow flag."""

    #: Whether the lowered ops that take one tensor may share a node, with the site of any of them.
    shares_inputs: bool
    #: Whether its nodes only measure. The roundings that concern just the last bits are left out.
    only_measures: bool

    def round(self, name: str, source: str, site: RoundingSite) -> tf.NodeDef: ...

    def read_flag(self, name: str, like: str, dtype: tf.DType) -> tf.NodeDef: ...

    def clear_flag(self, name: str) -> tf.NodeDef: ...


class NativeRounder:
    shares_inputs = True
    only_measures = False

    def round(self, name: str, source: str, site: RoundingSite) -> tf.NodeDef:
        op = "NpuClamp" if site.is_silent else "NpuRound"
        return make_node(name, op, [source], type=site.dtype, overflow=site.overflow.value)

    def read_flag(self, name: str, like: str, dtype: tf.DType) -> tf.NodeDef:
        return make_node(name, "NpuReadOverflow", [like], T=dtype)

    def clear_flag(self, name: str) -> tf.NodeDef:
        return make_node(name, "NpuClearOverflow")


class HostRounder:
    """Rounds in NumPy, for an install without the kernels. Override `apply` to watch values."""

    shares_inputs = True
    only_measures = False

    def __init__(self) -> None:
        self._ops = HostOps()
        self._raised = False

    def apply(self, site: RoundingSite, values: rounding.Floats) -> rounding.Floats:
        if site.gives_inf:
            return rounding.round_to(values, site.dtype)
        rounded, overflowed = rounding.saturate_to(values, site.dtype)
        if overflowed and not site.is_silent:
            self._raised = True
        return rounded

    def round(self, name: str, source: str, site: RoundingSite) -> tf.NodeDef:
        return self._ops.node(name, functools.partial(self.apply, site), [source], _FLOAT, _FLOAT)

    def read_flag(self, name: str, like: str, dtype: tf.DType) -> tf.NodeDef:
        types = [dtype.as_datatype_enum]
        return self._ops.node(name, self._read, [like], types, types)

    def clear_flag(self, name: str) -> tf.NodeDef:
        return self._ops.node(name, self._clear)

    def _read(self, like: Any) -> Any:
        return np.full_like(like, self._raised)

    def _clear(self) -> list[Any]:
        self._raised = False
        return []


def default_rounder() -> Rounder:
    return HostRounder() if native.ops_or_warn() is None else NativeRounder()
