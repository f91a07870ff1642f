"""Dumps: saves the tensors of ops in chosen steps, or of the ops that overflow."""

from npu_bridge.engine.observers.dump.dumper import Dumper
from npu_bridge.engine.observers.dump.taps import TAP_MARK

__all__ = ["TAP_MARK", "Dumper"]
