"""The vendor's path to the scopes."""

from npu_bridge.training.scopes import (
    NpuExecutePlacement,
    keep_dtype_scope,
    npu_stage_scope,
    npu_variable_scope,
    without_npu_compile_scope,
)

__all__ = [
    "NpuExecutePlacement",
    "keep_dtype_scope",
    "npu_stage_scope",
    "npu_variable_scope",
    "without_npu_compile_scope",
]
