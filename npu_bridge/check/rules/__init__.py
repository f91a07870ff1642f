"""What a check looks for: one file for each rule, and one row here."""

from npu_bridge.check.rules.host_ops import HostOps
from npu_bridge.check.rules.input_shapes import InputShapes
from npu_bridge.check.rules.loops import Loops
from npu_bridge.check.rules.memory import Memory
from npu_bridge.check.rules.precision import Precision

RULES = (Precision, HostOps, Loops, InputShapes, Memory)
