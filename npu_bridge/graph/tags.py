"""The tags by which a script tells the engine how to treat some of its ops."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.distributed.collectives import COLLECTIVE_TAG, OPERAND_TAG
from npu_bridge.graph import imported
from npu_bridge.graph.facts import family
from npu_bridge.ops.float_status import STATUS_TAG
from npu_bridge.ops.layers.activations import CARD_OP_TAG, INSIDE

#: Ops that stay on the host, and so in their own type.
HOST_TAG = "_npu_on_host"
#: Ops that keep their type in every precision mode.
KEEP_DTYPE_TAG = "_npu_keep_dtype"
#: Where a variable lives: a value of ``NpuExecutePlacement``.
PLACEMENT_TAG = "_npu_placement"
#: The pipeline stage that ops belong to.
STAGE_TAG = "_npu_stage"
#: Options that hold for the runs that fetch an op, as JSON.
RUN_OPTIONS_TAG = "_npu_run_options"
#: The collection of a graph that is not empty if ``atc`` has converted it.
CONVERTED_KEY = "npu_converted"


def card_family(node: tf.NodeDef) -> str:
    """The family under which the card's op table has the node."""
    return node.attr[CARD_OP_TAG].s.decode() if CARD_OP_TAG in node.attr else family(node.op)


def acting_type(node: tf.NodeDef) -> str:
    """The type of op that a node acts as, to those who look from outside an ONNX node."""
    return card_family(node) if imported.entry_of(node) else str(node.op)


def is_inside_card_op(node: tf.NodeDef) -> bool:
    return card_family(node) == INSIDE


def stands_for_device_op(node: tf.NodeDef) -> bool:
    """Whether the node only looks like a copy of its input."""
    return any(tag in node.attr for tag in (COLLECTIVE_TAG, OPERAND_TAG, STATUS_TAG))
