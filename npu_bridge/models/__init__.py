"""Stored models: reading a SavedModel or a frozen graph, and running it on a device."""

from npu_bridge.models.arrays import array_for
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import (
    Model,
    ModelError,
    ModelFormatError,
    ModelPathError,
    Port,
)
from npu_bridge.models.reading import parse_model, read_model

__all__ = [
    "LoadedModel",
    "Model",
    "ModelError",
    "ModelFormatError",
    "ModelPathError",
    "Port",
    "array_for",
    "parse_model",
    "read_model",
]
