"""The vendor's path to ``NPURunConfig``, ``NPUEstimator`` and what goes with them."""

from npu_bridge.estimator.npu.npu_config import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    MemoryConfig,
    NPURunConfig,
    ProfilingConfig,
)
from npu_bridge.estimator.npu.npu_estimator import NPUEstimator, NPUEstimatorSpec

__all__ = [
    "DumpConfig",
    "DynamicInputConfig",
    "ExperimentalConfig",
    "MemoryConfig",
    "NPUEstimator",
    "NPUEstimatorSpec",
    "NPURunConfig",
    "ProfilingConfig",
    "npu_config",
    "npu_estimator",
    "npu_hook",
    "util",
]
