"""Dumps: saves the tensors of ops in chosen steps, or of the ops that overflow."""

from npu_bridge.engine.dump.dumper import Dumper
from npu_bridge.engine.dump.taps import TAP_MARK, Taps

__all__ = ["TAP_MARK", "Dumper", "Taps"]
