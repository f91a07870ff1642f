"""Scopes that tell the device how to treat the ops built inside them."""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.internals import tag_scope
from npu_bridge.graph import tags
from npu_bridge.options.rules import is_integer


class NpuExecutePlacement(enum.Enum):
    ALL = "all"
    CUBE = "cube"
    VECTOR = "vector"
    TAISHAN = "taishan"
    DVPP = "dvpp"
    HOST = "host"


def without_npu_compile_scope() -> AbstractContextManager[None]:
    """Leave ops on the host, where no precision mode applies."""
    return tag_scope(tags.HOST_TAG, "yes")


def keep_dtype_scope() -> AbstractContextManager[None]:
    """Exempt ops from the precision mode."""
    return tag_scope(tags.KEEP_DTYPE_TAG, "yes")


def npu_variable_scope(
    placement: NpuExecutePlacement = NpuExecutePlacement.ALL,
) -> AbstractContextManager[None]:
    """Place variables. Those on the ``HOST`` take no device memory."""
    if not isinstance(placement, NpuExecutePlacement):
        raise ValueError(must_be("placement", "an NpuExecutePlacement", placement))
    return tag_scope(tags.PLACEMENT_TAG, placement.value)


def npu_stage_scope(stage: int) -> AbstractContextManager[None]:
    """Mark ops as one stage of a pipeline. Stages overlap on a card; results are the same."""
    if not is_integer(stage):
        raise TypeError(must_be("stage", "an integer", stage))
    return tag_scope(tags.STAGE_TAG, str(stage))
