"""The rules of a check. Each has a file of its own, and a row in `RULES`."""

from npu_bridge.check.rules.chip import ChipTrains
from npu_bridge.check.rules.control_flow import ControlFlow
from npu_bridge.check.rules.dataset_tables import DatasetTables
from npu_bridge.check.rules.digits import Digits
from npu_bridge.check.rules.host_ops import HostOpsRule
from npu_bridge.check.rules.indices import Indices
from npu_bridge.check.rules.input_shapes import InputShapes
from npu_bridge.check.rules.loops import LoopsRule
from npu_bridge.check.rules.memory import Memory
from npu_bridge.check.rules.newer_ops import NewerOps
from npu_bridge.check.rules.non_finite import NonFinite
from npu_bridge.check.rules.ranges import Ranges
from npu_bridge.check.rules.rank_table import RankTable
from npu_bridge.check.rules.skipped_state import SkippedState
from npu_bridge.check.rules.types import Types

RULES = (
    Ranges,
    Indices,
    Digits,
    NonFinite,
    Types,
    ChipTrains,
    SkippedState,
    HostOpsRule,
    DatasetTables,
    LoopsRule,
    InputShapes,
    ControlFlow,
    Memory,
    RankTable,
    NewerOps,
)
