"""Stored models: reading and converting them, and running them on a device."""

from npu_bridge.models.arrays import array_for
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import (
    Model,
    ModelError,
    ModelFormatError,
    ModelPathError,
    Port,
)
from npu_bridge.models.preprocessing import PreprocessingModel
from npu_bridge.models.reading import parse_model, read_model

__all__ = [
    "LoadedModel",
    "Model",
    "ModelError",
    "ModelFormatError",
    "ModelPathError",
    "Port",
    "PreprocessingModel",
    "array_for",
    "parse_model",
    "read_model",
]
