"""``from npu_bridge.npu_init import *`` turns TensorFlow 1 on and binds the adapter's names."""

import os

import npu_bridge.estimator  # noqa: F401  Before TensorFlow, which then skips loading Keras 3.

# isort: split
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

from npu_bridge.estimator.npu import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    MemoryConfig,
    NPUEstimator,
    NPURunConfig,
    ProfilingConfig,
)
from npu_bridge.optimizers import NPUAdamWOptimizer

__all__ = [
    "DumpConfig",
    "DynamicInputConfig",
    "ExperimentalConfig",
    "MemoryConfig",
    "NPUAdamWOptimizer",
    "NPUEstimator",
    "NPURunConfig",
    "ProfilingConfig",
    "RewriterConfig",
    "config_pb2",
    "os",
    "rewriter_config_pb2",
    "tf",
]
