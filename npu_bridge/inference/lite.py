"""What ``import mindspore_lite`` gives under the launcher: the runner's names, and `Model`."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from npu_bridge.base.messages import must_be, show
from npu_bridge.inference import (
    AscendDeviceInfo,
    Context,
    CPUDeviceInfo,
    DataType,
    Format,
    GPUDeviceInfo,
    ModelParallelRunner,
    RunnerConfig,
    Tensor,
)
from npu_bridge.inference.runner import ModelPath
from npu_bridge.models.model import fits

__all__ = [
    "AscendDeviceInfo",
    "CPUDeviceInfo",
    "Context",
    "DataType",
    "Format",
    "GPUDeviceInfo",
    "Model",
    "ModelParallelRunner",
    "ModelType",
    "RunnerConfig",
    "Tensor",
]


class ModelType(enum.Enum):
    """A model's format. It has no effect: a file is recognized by its content."""

    MINDIR = 0
    MINDIR_LITE = 4


class Model:
    """A runner with one worker, whose `get_inputs` always gives the same tensors."""

    def __init__(self) -> None:
        self._runner = ModelParallelRunner()
        self._inputs: list[Tensor] = []

    def build_from_file(
        self,
        model_path: ModelPath,
        model_type: ModelType,
        context: Context | None = None,
        config_path: str = "",
        config_dict: dict[str, dict[str, str]] | None = None,
    ) -> None:
        if not isinstance(model_type, ModelType):
            raise TypeError(must_be("model_type", "a ModelType", model_type))
        self._runner.init(model_path, RunnerConfig(context, 1, config_dict, config_path))
        self._inputs = self._runner.get_inputs()

    def get_inputs(self) -> list[Tensor]:
        return list(self._inputs or self._runner.get_inputs())

    def get_outputs(self) -> list[Tensor]:
        return self._runner.get_outputs()

    def resize(self, inputs: list[Tensor], dims: Sequence[Sequence[int]]) -> None:
        """Give the tensors `inputs`, and the model's own, these shapes."""
        if not isinstance(inputs, list) or not all(isinstance(each, Tensor) for each in inputs):
            raise TypeError(must_be("inputs", "a list of Tensors", inputs))
        if not isinstance(dims, list) or not all(isinstance(each, list) for each in dims):
            raise TypeError(must_be("dims", "a list of shapes", dims))
        declared = self._runner.get_inputs()
        if not len(inputs) == len(dims) == len(declared):
            rule = f"{len(declared)}, one for each of the model's inputs"
            raise ValueError(
                must_be("The lengths of inputs and dims", rule, [len(inputs), len(dims)])
            )
        for port, shape in zip(declared, dims, strict=True):
            if port.shape and not fits(shape, port.shape):
                raise RuntimeError(
                    must_be(f"The shape of {show(port.name)}", f"like {port.shape}", shape)
                )
        for given, own, shape in zip(inputs, self._inputs, dims, strict=True):
            given.shape = own.shape = shape

    def predict(self, inputs: Sequence[Any], outputs: list[Tensor] | None = None) -> list[Tensor]:
        """Run on tensors or arrays. A list `outputs` is refilled with the result."""
        if not isinstance(inputs, list | tuple):
            raise TypeError(must_be("inputs", "a list", inputs))
        tensors = [each if isinstance(each, Tensor) else Tensor(each) for each in inputs]
        results: list[Tensor] = self._runner.predict(tensors)
        for tensor, result in zip(outputs or (), results, strict=False):
            tensor.shape, tensor.dtype = result.shape, result.dtype
            tensor.set_data_from_numpy(result.get_data_to_numpy())
        if outputs is not None:
            outputs += results[len(outputs) :]
        return results
