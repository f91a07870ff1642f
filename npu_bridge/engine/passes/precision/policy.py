"""What a precision mode and its files ask of each type of op."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.base import diagnostics, environment
from npu_bridge.base.diagnostics import Kind, checking_options
from npu_bridge.base.messages import must_be
from npu_bridge.engine.passes.precision import files
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.card_ops import BLACK, WHITE, CardOp
from npu_bridge.options import Options

_SWITCH, _HF32_SWITCH = "NPU_BRIDGE_PRECISION", "ENABLE_HF32_EXECUTION"
#: The ops that take HF32, by whether it is allowed. None is the chip's default.
_HF32_OPS = {None: facts.CONVOLUTIONS, True: facts.CUBE, False: facts.Ops("")}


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
    #: The chip that the user has named.
    chip: runtime.Chip | None = None
    table: Mapping[str, CardOp] = field(default_factory=card_ops.table)
    #: The ops whose float32 inputs are rounded to HF32.
    hf32_ops: facts.Ops = _HF32_OPS[False]

    @property
    def forces_every_kernel(self) -> bool:
        """Whether slices and ops on random numbers are lowered too, as in compiled models."""
        return self.chip is not None and self.lowered_ops is LoweredOps.EVERYTHING

    def colour(self, family: str, *, is_kept: bool = False) -> str:
        """Give the list that `family` is on in this mode. An op never gets a type that it lacks."""
        row, moved = self.table.get(family), self.moves.get(family)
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
        row = self.table[family]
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
        is_possible = files.require_type(self.table, family, wanted, "customize_dtypes")
        return forced_types if is_possible else None


def is_switched_off() -> bool:
    value = environment.variable(_SWITCH).lower()
    if value not in ("", "device", "float32"):
        raise ValueError(must_be(_SWITCH, "'device' or 'float32'", environment.variable(_SWITCH)))
    return value == "float32"


def mode_of(options: Options, chip: runtime.Chip | None) -> str | None:
    """Give the precision mode of `options`, or else the default of a named chip."""
    default = chip.default_mode(is_training=bool(options.graph_run_mode)) if chip else None
    return options.precision_mode or options.precision_mode_v2 or default


def lacks_mode(chip: runtime.Chip, mode: str | None) -> str | None:
    """Say why `chip` refuses a precision mode, if it does."""
    if MODES[mode][1] == tf.bfloat16 and not chip.has_bfloat16:
        return f"The {chip.name} has no bfloat16, so a card refuses the precision mode {mode}."
    return None


@checking_options()
def policy_for(
    options: Options, chip: runtime.Chip | None = None, allows_hf32: bool | None = None
) -> PrecisionPolicy | None:
    """Make the policy of `options` on `chip`, or give None if nothing is to be rounded."""
    if is_switched_off():
        return None
    mode = mode_of(options, chip)
    if chip and (objection := lacks_mode(chip, mode)):
        remedy = "Use the float16 form of that mode, or choose an Atlas A2 or A3."
        diagnostics.warn(Kind.CHIP, objection, remedy, about="precision_mode")
    lowered_ops, dtype = MODES[mode]
    hf32_ops = _HF32_OPS[_allows_hf32(allows_hf32) if chip and chip.has_float32 else False]
    mixlist, types_file = (
        path if path and os.path.isfile(path) else None
        for path in (options.modify_mixlist, options.customize_dtypes)
    )
    if lowered_ops is LoweredOps.NOTHING and types_file is None and hf32_ops is _HF32_OPS[False]:
        return None
    table = card_ops.table(chip)
    moves = files.read_mixlist(mixlist, table) if mixlist else {}
    return PrecisionPolicy(
        lowered_ops,
        dtype,
        moves,
        files.read_custom_types(types_file) if types_file else files.CustomTypes({}, {}),
        chip,
        table,
        hf32_ops,
    )


def _allows_hf32(given: bool | None) -> bool | None:
    text = environment.variable(_HF32_SWITCH)
    if text not in ("", "0", "1"):
        raise ValueError(must_be(_HF32_SWITCH, "0 or 1", text))
    return text == "1" if given is None and text else given
