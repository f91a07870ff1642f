"""Lets ``scores + (1 - mask) * -1e9`` pass without raising the overflow flag.

A score added to a clamped mask lands beyond the range, and means no more than the mask. So the
elements of a sum at which an operand is such a mask are clamped before the sum is rounded. Any
other element that overflows still raises the flag.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision.analysis import PrecisionAnalysis
from npu_bridge.engine.passes.precision.rounders import Rounder, RoundingSite
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, make_const, make_node
from npu_bridge.ops import rounding

CLAMPED = "/_npu_clamped"


def operands(node: tf.NodeDef, analysis: PrecisionAnalysis) -> list[int]:
    """Give the positions of the inputs of a sum that may hold a mask."""
    is_channels_first = "data_format" in node.attr and node.attr["data_format"].s == b"NCHW"
    if node.op not in facts.ADDS or is_channels_first or not analysis[node.name].mask:
        return []
    return [position for position, source in enumerate(data_inputs(node)) if analysis[source].mask]


def clamp_masks_in_input(
    stem: str,
    source: str,
    mask: float,
    site: RoundingSite,
    rounder: Rounder,
    added: list[tf.NodeDef],
) -> str:
    """Clamp the elements of a float32 operand that equal the mask's constant."""
    is_mask = _has_size(f"{stem}/is_mask", source, mask, added)
    return _clamped_where(f"{stem}/masked", is_mask, source, site, rounder, added)


def clamp_masks_in_sum(
    stem: str,
    total: str,
    masked: list[str],
    site: RoundingSite,
    rounder: Rounder,
    added: list[tf.NodeDef],
) -> str:
    """Clamp the elements of a sum at which a rounded operand holds the type's largest value."""
    name, largest = stem + CLAMPED, rounding.largest(site.dtype)
    is_mask, *others = (
        _has_size(f"{name}/is_mask_{index}", operand, largest, added)
        for index, operand in enumerate(masked)
    )
    for other in others:
        added.append(make_node(f"{other}/or", "LogicalOr", [is_mask, other]))
        is_mask = added[-1].name
    return _clamped_where(name, is_mask, total, site, rounder, added)


def _has_size(name: str, source: str, size: float, added: list[tf.NodeDef]) -> str:
    sizes = make_node(f"{name}/sizes", "Abs", [source], T=tf.float32)
    wanted = make_const(f"{name}/wanted", size, tf.float32, after=sizes.name)
    added += [sizes, wanted, make_node(name, "Equal", [sizes.name, wanted.name], T=tf.float32)]
    return name


def _clamped_where(
    name: str,
    condition: str,
    source: str,
    site: RoundingSite,
    rounder: Rounder,
    added: list[tf.NodeDef],
) -> str:
    clamped = rounder.round(f"{name}/clamped", source, site._replace(is_silent=True))
    added += [clamped, make_node(name, "SelectV2", [condition, clamped.name, source], T=tf.float32)]
    return name
