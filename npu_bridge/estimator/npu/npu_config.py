"""The vendor's path to `NPURunConfig` and its groups of options."""

from npu_bridge.engine.session_config import decorator_tf_session
from npu_bridge.options import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    GraphMemoryOptimizeConfig,
    MemoryConfig,
    ProfilingConfig,
)
from npu_bridge.training import star_names
from npu_bridge.training.run_config import NPURunConfig
from npu_bridge.training.scopes import NpuExecutePlacement

__all__ = [
    "DumpConfig",
    "DynamicInputConfig",
    "ExperimentalConfig",
    "GraphMemoryOptimizeConfig",
    "MemoryConfig",
    "NPURunConfig",
    "NpuExecutePlacement",
    "ProfilingConfig",
    "decorator_tf_session",
]
__getattr__ = star_names.extend(
    __name__,
    "Enum json os signature config_pb2 RewriterConfig run_config_lib ParameterServerStrategy "
    "server_lib util",
)
