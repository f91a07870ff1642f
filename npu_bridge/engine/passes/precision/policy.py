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


class Reach(enum.Enum):
    """Which ops a mode lowers."""

    NOTHING = enum.auto()
    # Each of the others also lowers the ops that have no float32.
    CUBE_INPUTS = enum.auto()
    CUBE = enum.auto()
    LISTS = enum.auto()
    EVERYTHING = enum.auto()


MODES = {
    None: (Reach.NOTHING, tf.float16),
    "must_keep_origin_dtype": (Reach.NOTHING, tf.float16),
    "origin": (Reach.NOTHING, tf.float16),
    "force_fp32": (Reach.CUBE_INPUTS, tf.float16),
    "cube_fp16in_fp32out": (Reach.CUBE_INPUTS, tf.float16),
    "allow_fp32_to_fp16": (Reach.CUBE, tf.float16),
    "allow_fp32_to_bf16": (Reach.CUBE, tf.bfloat16),
    "allow_mix_precision": (Reach.LISTS, tf.float16),
    "allow_mix_precision_fp16": (Reach.LISTS, tf.float16),
    "mixed_float16": (Reach.LISTS, tf.float16),
    "allow_mix_precision_bf16": (Reach.LISTS, tf.bfloat16),
    "mixed_bfloat16": (Reach.LISTS, tf.bfloat16),
    "force_fp16": (Reach.EVERYTHING, tf.float16),
    "fp16": (Reach.EVERYTHING, tf.float16),
}


@dataclass(frozen=True)
class PrecisionPolicy:
    reach: Reach
    dtype: tf.DType
    #: The families that ``modify_mixlist`` has moved, and their lists.
    moves: Mapping[str, str] = field(default_factory=dict)
    pins: files.Pins = field(default_factory=lambda: files.Pins({}, {}))

    def colour(self, family: str, *, is_kept: bool = False) -> str:
        """The list that `family` is on, in effect. Nothing gives an op a type that it lacks."""
        row, moved = card_ops.TABLE.get(family), self.moves.get(family)
        if self.reach is Reach.NOTHING or row is None or not row.has("float16"):
            return BLACK
        if not row.has("float32"):
            return WHITE
        if is_kept or moved == BLACK:
            return BLACK
        if self.reach is Reach.LISTS:
            return moved or row.colour
        return WHITE if self.reach is Reach.EVERYTHING or row.colour == WHITE else BLACK

    def rounds_result(self, family: str) -> bool:
        """For an op that is lowered."""
        row = card_ops.TABLE[family]
        return not (row.gives_float32 or (self.reach is Reach.CUBE_INPUTS and row.colour == WHITE))

    def pin(self, node_name: str, family: str) -> files.Pin | None:
        pin = self.pins.by_node.get(node_name) or self.pins.by_family.get(family)
        if pin is None or not pin.inputs:
            return pin
        wanted = "float32" if pin.inputs[0] is None else "float16"
        return pin if files.require_type(family, wanted, "customize_dtypes") else None


def is_switched_off() -> bool:
    value = environment.variable(_SWITCH).lower()
    if value not in ("", "device", "float32"):
        raise ValueError(must_be(_SWITCH, "'device' or 'float32'", environment.variable(_SWITCH)))
    return value == "float32"


@checking_options()
def policy_for(options: Options) -> PrecisionPolicy | None:
    """None if nothing is to be lowered. `Options` has warned of a file that is missing."""
    if is_switched_off():
        return None
    reach, dtype = MODES[options.precision_mode or options.precision_mode_v2]
    mixlist, pinned = (
        path if path and os.path.isfile(path) else None
        for path in (options.modify_mixlist, options.customize_dtypes)
    )
    if reach is Reach.NOTHING and pinned is None:
        return None
    moves = files.read_mixlist(mixlist) if mixlist else {}
    return PrecisionPolicy(
        reach, dtype, moves, files.read_pins(pinned) if pinned else files.Pins({}, {})
    )
