"""The record of one op of a step, as dumps and checks read it. It does not import TensorFlow."""

from collections.abc import Sequence
from typing import NamedTuple

FORWARD, BACKWARD, UPDATE = PHASES = ("forward", "backward", "update")


class TracedOp(NamedTuple):
    name: str
    type: str
    #: Tensors, as ``op:index``.
    inputs: Sequence[str]
    phase: str = FORWARD
    #: Whether the script fetches it.
    is_fetched: bool = False
