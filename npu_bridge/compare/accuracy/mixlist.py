"""The ``modify_mixlist`` file that keeps some types of op in float32."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from npu_bridge.base import files
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.card_ops import BLACK, GREY
from npu_bridge.runtime import Chip

Mixlist = dict[str, dict[str, list[str]]]
DEFAULT_PATH = Path("suggested_mixlist.json")


class AdviceTarget(NamedTuple):
    """What advice must fit: the chip, and whether ``atc`` or a script sets the precision."""

    chip: Chip | None = None
    is_converted: bool = False


def can_keep(op_type: str, chip: Chip | None = None) -> bool:
    """Whether a list decides the op's type: the card must have it in both."""
    row = card_ops.of(op_type, chip)
    return row is not None and row.has("float32") and row.has("float16")


def advice(op_types: Iterable[str], target: AdviceTarget) -> str:
    types, chip = dict.fromkeys(op_types), target.chip
    kept = dict.fromkeys(
        card_ops.TABLE[facts.family(t)].names[0] for t in types if can_keep(t, chip)
    )
    fixed = [t for t in types if (row := card_ops.of(t, chip)) and not row.has("float32")]
    parts = []
    if kept and target.is_converted:
        parts.append(
            "Keep it in float32, with atc's --keep_dtype, or with --modify_mixlist under "
            "--precision_mode=allow_mix_precision. npu-bridge compare MODEL writes the file."
        )
    elif kept:
        parts.append(
            f"Keep {', '.join(kept)} in float32, with the suggested modify_mixlist under "
            "allow_mix_precision (mixed_float16 in precision_mode_v2), or build this part in "
            "keep_dtype_scope()."
        )
    if fixed:
        parts.append(f"The card has {', '.join(fixed)} only in float16: rescale the values there.")
    if target.is_converted:
        if fixed:
            parts.append("Or convert for an Atlas A2 or A3, with --soc_version=Ascend910B3.")
        return " ".join(parts) or "List the ops before it in atc's --keep_dtype, or rescale them."
    return " ".join(parts) or "Build this part in keep_dtype_scope(), or rescale its values."


def keeping(
    op_types: Iterable[str], moves: Mapping[str, str], chip: Chip | None = None
) -> Mixlist | None:
    """Make the list that keeps `op_types` in float32, or return None if it would keep nothing.

    It also makes the `moves` of the script's own file.
    """
    kept = dict.fromkeys((facts.family(t) for t in op_types if can_keep(t, chip)), BLACK)
    if not kept:
        return None
    content: Mixlist = {}
    for family, colour in sorted({**moves, **kept}.items()):
        row = card_ops.of(family, chip) or card_ops.TABLE[family]
        edits = [(colour, "to-add")]
        if row.colour not in (colour, GREY):
            edits.append((row.colour, "to-remove"))
        for section, action in edits:
            names = content.setdefault(section, {}).setdefault(action, [])
            if row.names[0] not in names:
                names.append(row.names[0])
    return content


def write(content: Mixlist | list[str], wanted: Path) -> Path:
    """Write a mixlist or lines to `wanted`, or beside it if another file has that name."""
    lines = content if isinstance(content, list) else [json.dumps(content, indent=2)]
    text = "".join(f"{line}\n" for line in lines)
    others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    path = next(
        path
        for path in itertools.chain([wanted], others)
        if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == text.encode())
    )
    if not path.exists():
        files.write_text(path, text)
    return path.absolute()
