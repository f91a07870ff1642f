"""A float16 sigmoid as the Ascend 310 computes it: ``1 / (1 + exp(-x))``, rounded at each step.

The exponential saturates, so the result is never below 1 / 65504. That raises no overflow flag.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision.rounders import Rounder, RoundingSite
from npu_bridge.graph.nodes import control_inputs, make_const, make_node
from npu_bridge.ops import rounding


def in_steps(
    sigmoid: tf.NodeDef, site: RoundingSite, rounder: Rounder, added: list[tf.NodeDef]
) -> tf.NodeDef:
    """Give the node that replaces `sigmoid`. Its caller rounds the input and the result."""
    stem, silent = f"{sigmoid.name}/_npu_steps", site._replace(is_silent=True)

    def add(node: tf.NodeDef) -> str:
        added.append(node)
        return node.name

    def step(op: str, *inputs: str) -> str:
        return add(make_node(f"{stem}/{op}", op, inputs, T=tf.float32))

    negated = step("Neg", sigmoid.input[0], *control_inputs(sigmoid))
    largest = add(make_const(f"{stem}/largest", rounding.largest(site.dtype), tf.float32, negated))
    one = add(make_const(f"{stem}/one", 1, tf.float32, negated))
    # Rounding would let the inf of float32's own exponential pass.
    power = step("Minimum", step("Exp", negated), largest)
    total = step("AddV2", add(rounder.round(f"{stem}/power", power, silent)), one)
    divisor = add(rounder.round(f"{stem}/total", total, silent))
    return make_node(sigmoid.name, "RealDiv", [one, divisor], T=tf.float32)
