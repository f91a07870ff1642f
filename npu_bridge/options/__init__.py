"""The NPU's options: one table, one validated object, and the two ways to set it.

It does not import TensorFlow.
"""

from npu_bridge.options import files, job_variables
from npu_bridge.options.config_proto import (
    OPTIMIZER_NAME,
    append_to_config_proto,
    from_config_proto,
)
from npu_bridge.options.groups import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    GraphMemoryOptimizeConfig,
    MemoryConfig,
    ProfilingConfig,
)
from npu_bridge.options.job_variables import check_checkpoint_interval
from npu_bridge.options.validated import Options

__all__ = [
    "OPTIMIZER_NAME",
    "DumpConfig",
    "DynamicInputConfig",
    "ExperimentalConfig",
    "GraphMemoryOptimizeConfig",
    "MemoryConfig",
    "Options",
    "ProfilingConfig",
    "append_to_config_proto",
    "check_checkpoint_interval",
    "files",
    "from_config_proto",
    "job_variables",
]
