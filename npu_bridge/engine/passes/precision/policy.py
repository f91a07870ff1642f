"""What a precision mode and its files ask of each type of op."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf

from npu_bridge.base import environment
from npu_bridge.base.diagnostics import checking_options
from npu_bridge.base.messages import must_be
from npu_bridge.engine.passes.precision import files
from npu_bridge.graph import card_ops
from npu_bridge.graph.card_ops import BLACK, WHITE
from npu_bridge.options import Options

_SWITCH = "NPU_BRIDGE_PRECISION"


class LoweredOps(enum.Enum):
    """Which ops a mode lowers."""

    NOTHING = enum.auto()
    # Each of the others also lowers the ops that have no float32.
    CUBE_INPUTS = enum.auto()
    CUBE = enum.auto()
    LISTS = enum.auto()
    EVERYTHING = enum.auto()


MODES = {
    None: (LoweredOps.NOTHING, tf.float16),
    "must_keep_origin_dtype": (LoweredOps.NOTHING, tf.float16),
    "origin": (LoweredOps.NOTHING, tf.float16),
    "force_fp32": (LoweredOps.CUBE_INPUTS, tf.float16),
    "cube_fp16in_fp32out": (LoweredOps.CUBE_INPUTS, tf.float16),
    "allow_fp32_to_fp16": (LoweredOps.CUBE, tf.float16),
    "allow_fp32_to_bf16": (LoweredOps.CUBE, tf.bfloat16),
    "allow_mix_precision": (LoweredOps.LISTS, tf.float16),
    "allow_mix_precision_fp16": (LoweredOps.LISTS, tf.float16),
    "mixed_float16": (LoweredOps.LISTS, tf.float16),
    "allow_mix_precision_bf16": (LoweredOps.LISTS, tf.bfloat16),
    "mixed_bfloat16": (LoweredOps.LISTS, tf.bfloat16),
    "force_fp16": (LoweredOps.EVERYTHING, tf.float16),
    "fp16": (LoweredOps.EVERYTHING, tf.float16),
}


@dataclass(frozen=True)
class PrecisionPolicy:
    lowered_ops: LoweredOps
    dtype: tf.DType
    #: The families that ``modify_mixlist`` has moved, and their lists.
    moves: Mapping[str, str] = field(default_factory=dict)
    custom_types: files.CustomTypes = field(default_factory=lambda: files.CustomTypes({}, {}))

    def colour(self, family: str, *, is_kept: bool = False) -> str:
        """Give the list that `family` is on in this mode. An op never gets a type that it lacks."""
        row, moved = card_ops.TABLE.get(family), self.moves.get(family)
        if self.lowered_ops is LoweredOps.NOTHING or row is None or not row.has("float16"):
            return BLACK
        if not row.has("float32"):
            return WHITE
        if is_kept or moved == BLACK:
            return BLACK
        if self.lowered_ops is LoweredOps.LISTS:
            return moved or row.colour
        return WHITE if self.lowered_ops is LoweredOps.EVERYTHING or row.colour == WHITE else BLACK

    def rounds_result(self, family: str) -> bool:
        """Whether the result of a lowered op of `family` is rounded too."""
        row = card_ops.TABLE[family]
        return not (
            row.gives_float32
            or (self.lowered_ops is LoweredOps.CUBE_INPUTS and row.colour == WHITE)
        )

    def forced_types(self, node_name: str, family: str) -> files.ForcedTypes | None:
        forced_types = self.custom_types.by_node.get(node_name) or self.custom_types.by_family.get(
            family
        )
        if forced_types is None or not forced_types.inputs:
            return forced_types
        wanted = "float32" if forced_types.inputs[0] is None else "float16"
        return forced_types if files.require_type(family, wanted, "customize_dtypes") else None


def is_switched_off() -> bool:
    value = environment.variable(_SWITCH).lower()
    if value not in ("", "device", "float32"):
        raise ValueError(must_be(_SWITCH, "'device' or 'float32'", environment.variable(_SWITCH)))
    return value == "float32"


@checking_options()
def policy_for(options: Options) -> PrecisionPolicy | None:
    """Make the policy of `options`, or give None if nothing is to be lowered."""
    if is_switched_off():
        return None
    lowered_ops, dtype = MODES[options.precision_mode or options.precision_mode_v2]
    mixlist, types_file = (
        path if path and os.path.isfile(path) else None
        for path in (options.modify_mixlist, options.customize_dtypes)
    )
    if lowered_ops is LoweredOps.NOTHING and types_file is None:
        return None
    moves = files.read_mixlist(mixlist) if mixlist else {}
    return PrecisionPolicy(
        lowered_ops,
        dtype,
        moves,
        files.read_custom_types(types_file) if types_file else files.CustomTypes({}, {}),
    )
