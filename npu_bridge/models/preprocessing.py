"""Applies a model's static AIPP to arrays, for the runner. `acl.mdl` applies it to buffers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import show
from npu_bridge.models.converted import declared_shapes
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.om.aipp import Aipp, image_shape, preprocess
from npu_bridge.models.om.recipe import OPEN
from npu_bridge.options import Options


class PreprocessingModel(LoadedModel):
    """A model whose AIPP inputs are images' bytes: batch, rows, width and bytes of a pixel."""

    def __init__(self, model: StoredModel, options: Options, **settings: Any) -> None:
        self._format, self._steps = model.recipe.input_format, dict[int, Aipp]()
        self._declared, inputs = list(declared_shapes(model).values()), list(model.inputs)
        for position, steps in model.aipp.items():
            size = image_shape(self._declared[position], self._format)
            if not isinstance(steps, Aipp) or OPEN in size:
                raise ModelError(
                    f"The AIPP of {show(inputs[position].name)} is dynamic, or leaves the "
                    "image's size open. Run this model with acl.mdl."
                )
            self._steps[position], (batch, *_) = steps, self._declared[position]
            source = steps.source_shape(size)
            shape, uint8 = (None if batch == OPEN else batch, *source), np.dtype(np.uint8)
            inputs[position] = dataclasses.replace(inputs[position], dtype=uint8, shape=shape)
        super().__init__(model, options, **settings)
        self.inputs = tuple(inputs)

    def run(
        self, inputs: Sequence[NDArray[Any]], stream: runtime.Stream | None = None
    ) -> list[NDArray[Any]]:
        arrays = list(inputs)
        for position, steps in self._steps.items():
            images, dims = arrays[position], self._declared[position]
            arrays[position] = preprocess([steps] * len(images), images, dims, self._format)
        return super().run(arrays, stream)
