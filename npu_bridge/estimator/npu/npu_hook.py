"""The vendor's path to the session hooks."""

from npu_bridge.training import star_names
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook
from npu_bridge.training.hooks.checkpoint import NPUCheckpointSaverHook
from npu_bridge.training.hooks.loop import SetIterationsVarHook
from npu_bridge.training.hooks.reporting import (
    NpuEmptyHook,
    NPUOutputTensorHook,
    TellMeStepOrLossHook,
)

__all__ = [
    "NPUBroadcastGlobalVariablesHook",
    "NPUCheckpointSaverHook",
    "NPUOutputTensorHook",
    "NpuEmptyHook",
    "SetIterationsVarHook",
    "TellMeStepOrLossHook",
]
__getattr__ = star_names.extend(
    __name__,
    "os threading time Queue tf config_pb2 contrib_summary logging session_run_hook "
    "basic_session_run_hooks util_lib npu_ops hccl_ops util",
)
