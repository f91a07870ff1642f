"""What ``import mindspore_lite`` gives under the launcher: the runner's names, and `Model`."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from npu_bridge import log
from npu_bridge.base.messages import must_be
from npu_bridge.inference import (
    AscendDeviceInfo,
    Context,
    CPUDeviceInfo,
    DataType,
    Format,
    GPUDeviceInfo,
    LoadError,
    ModelParallelRunner,
    RunnerConfig,
    Tensor,
)
from npu_bridge.inference.runner import ModelPath
from npu_bridge.inference.service import InputShapes, Service
from npu_bridge.inference.settings import list_of
from npu_bridge.models.model import fits
from npu_bridge.models.om.recipe import OPEN
from npu_bridge.options.rules import Integer

#: The release of MindSpore Lite whose interface this follows.
__version__ = "2.4.0"

__all__ = [
    "AscendDeviceInfo",
    "CPUDeviceInfo",
    "Context",
    "Converter",
    "DataType",
    "Format",
    "GPUDeviceInfo",
    "Model",
    "ModelGroup",
    "ModelGroupFlag",
    "ModelParallelRunner",
    "ModelType",
    "RunnerConfig",
    "Tensor",
    "TensorMeta",
]

#: What `Model.get_outputs` gives. A tensor without data has all of its fields.
TensorMeta = Tensor


class ModelType(enum.Enum):
    """A model's format. It has no effect: a file is recognized by its content."""

    MINDIR = 0
    MINDIR_LITE = 4


class _Runner(ModelParallelRunner):
    """The runner, with what `Model` needs beyond its interface."""

    @property
    def service(self) -> Service:
        return self._loaded()

    def load_resized(self, path: str, config: RunnerConfig, shapes: InputShapes) -> None:
        self._load(path, config, is_older_form=True, shapes=shapes)


class Model:
    """A runner with one worker, whose `get_inputs` always gives the same tensors."""

    def __init__(self) -> None:
        self._runner = _Runner()
        self._inputs: list[Tensor] = []
        self._path, self._config = "", RunnerConfig()

    def __str__(self) -> str:
        return str(self._runner)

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
        if isinstance(config_path, str) and config_path and not os.path.exists(config_path):
            raise LoadError(must_be("config_path", "a file that exists", config_path))
        config = RunnerConfig(context, 1, config_dict, config_path)
        self._runner.init(model_path, config)
        if not self._path:  # A second load keeps the first model.
            self._path, self._config = os.fsdecode(model_path), config
        self._inputs = self._runner.get_inputs()

    def get_inputs(self) -> list[Tensor]:
        return list(self._inputs or self._runner.get_inputs())

    def get_outputs(self) -> list[Tensor]:
        return self._runner.get_outputs()

    def get_model_info(self, key: str) -> str:
        """Return the ``input_shape`` or ``dynamic_dims`` given to ``atc``. Others are empty."""
        if not isinstance(key, str):
            raise TypeError(must_be("key", "a str", key))
        recipe = self._runner.service.recipe
        shapes = (f"{name}:{_joined(dims)}" for name, dims in recipe.input_shape.items())
        found = {"input_shape": shapes, "dynamic_dims": map(_joined, recipe.gears)}
        return ";".join(found.get(key, ()))

    def update_weights(self, weights: list[list[Tensor]]) -> NoReturn:
        raise NotImplementedError(
            "update_weights needs a .mindir model that was converted with variable weights, which "
            "cannot run here. Export the model again, and build it from that file."
        )

    def resize(self, inputs: Sequence[Tensor], dims: Sequence[Sequence[int]]) -> None:
        """Give the tensors `inputs`, and the model's own, these shapes.

        If the model declares other sizes, it is loaded again. A failure leaves it as it was.
        """
        if not isinstance(inputs, list | tuple) or not all(isinstance(x, Tensor) for x in inputs):
            raise TypeError(must_be("inputs", "a list of Tensors", inputs))
        shapes = list_of(list_of(Integer(OPEN).check))("dims", dims)
        declared = self._runner.service.inputs
        if not len(inputs) == len(shapes) == len(declared):
            rule = f"{len(declared)}, one for each of the model's inputs"
            raise ValueError(
                must_be("The lengths of inputs and dims", rule, [len(inputs), len(shapes)])
            )
        if not all(fits(shape, port.shape) for port, shape in zip(declared, shapes, strict=True)):
            runner = _Runner()
            runner.load_resized(self._path, self._config, shapes)
            self._runner.free()
            self._runner = runner
        for given, own, shape in zip(inputs, self._inputs, shapes, strict=True):
            given.shape = own.shape = shape

    def predict(self, inputs: Sequence[Any], outputs: list[Tensor] | None = None) -> list[Tensor]:
        """Run on tensors or arrays. A list `outputs` is refilled with the result."""
        if not isinstance(inputs, list | tuple):
            raise TypeError(must_be("inputs", "a list", inputs))
        tensors = [
            each if isinstance(each, Tensor) else Tensor(self._shaped(position, each))
            for position, each in enumerate(inputs)
        ]
        results: list[Tensor] = self._runner.predict(tensors)
        for tensor, result in zip(outputs or (), results, strict=False):
            tensor.shape, tensor.dtype = result.shape, result.dtype
            tensor.set_data_from_numpy(result.get_data_to_numpy())
        if outputs is not None:
            outputs += results[len(outputs) :]
        return results

    def _shaped(self, position: int, array: Any) -> Any:
        """Give an array the input's shape, if the model cannot take its own and the sizes agree."""
        if not isinstance(array, np.ndarray) or position >= len(self._inputs):
            return array
        if fits(array.shape, self._runner.service.inputs[position].shape):
            return array
        try:
            return array.reshape(self._inputs[position].shape)
        except ValueError:  # The runner says what is wrong with it.
            return array


class ModelGroupFlag(enum.Enum):
    SHARE_WEIGHT = 1
    SHARE_WORKSPACE = 2
    SHARE_WEIGHT_WORKSPACE = 3


class ModelGroup:
    """Models that would share memory on a card. Here each keeps its own, with a warning."""

    def __init__(self, flags: ModelGroupFlag = ModelGroupFlag.SHARE_WORKSPACE) -> None:
        if not isinstance(flags, ModelGroupFlag):
            raise RuntimeError(must_be("flags", "a ModelGroupFlag", flags))
        log.warn_once("A ModelGroup has no effect here: each model keeps its own memory and state.")

    def add_model(self, models: Sequence[str] | Sequence[Model]) -> None:
        if not isinstance(models, list | tuple) or not any(
            all(isinstance(model, kind) for model in models) for kind in (str, Model)
        ):
            raise TypeError(must_be("models", "a list of paths, or of Models", models))
        if not models:
            raise RuntimeError(must_be("models", "at least one", models))

    def cal_max_size_of_workspace(self, model_type: ModelType, context: Context) -> None:
        if not isinstance(model_type, ModelType):
            raise TypeError(must_be("model_type", "a ModelType", model_type))
        if not isinstance(context, Context):
            raise TypeError(must_be("context", "a Context", context))


class Converter:
    """MindSpore Lite's converter, whose files cannot run here."""

    def __init__(self) -> None:
        raise NotImplementedError(
            "Converter writes .mindir and .ms files, which cannot run here. Give build_from_file "
            "the source model itself, or an .om from npu-bridge atc."
        )


def _joined(sizes: Iterable[int]) -> str:
    return ",".join(map(str, sizes))
