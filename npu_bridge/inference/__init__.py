"""Inference from many threads, with the interface of MindSpore Lite's ``ModelParallelRunner``."""

from npu_bridge.inference.context import (
    AscendDeviceInfo,
    Context,
    CPUDeviceInfo,
    GPUDeviceInfo,
    RunnerConfig,
)
from npu_bridge.inference.errors import (
    DeadlineExceededError,
    InputError,
    LoadError,
    PredictError,
    QueueFullError,
)
from npu_bridge.inference.runner import ModelParallelRunner
from npu_bridge.inference.statistics import Statistics, WorkerStatistics
from npu_bridge.inference.tensor import DataType, Format, Tensor

__all__ = [
    "AscendDeviceInfo",
    "CPUDeviceInfo",
    "Context",
    "DataType",
    "DeadlineExceededError",
    "Format",
    "GPUDeviceInfo",
    "InputError",
    "LoadError",
    "ModelParallelRunner",
    "PredictError",
    "QueueFullError",
    "RunnerConfig",
    "Statistics",
    "Tensor",
    "WorkerStatistics",
]
