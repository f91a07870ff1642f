"""What a program can ask of a model: its buffers at each gear. It outlives `unload`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from npu_bridge.acl.core.tensors import FORMATS, TensorSpec
from npu_bridge.models.om import shapes
from npu_bridge.models.om.aipp import Aipp, image_shape
from npu_bridge.models.om.aipp_config import DynamicAipp
from npu_bridge.models.om.recipe import OPEN, Gear, Recipe

if TYPE_CHECKING:
    from npu_bridge.models.model import Port

#: The last input of a model with gears. On a card it carries the choice to the device.
GEAR_INPUT = "ascend_mbatch_shape_data"
#: The same, for the settings of a dynamic AIPP.
AIPP_INPUT = "ascend_dynamic_aipp_data"
_AIPP_BYTES, _AIPP_BYTES_FOR_EACH_IMAGE = 64, 96
_BYTE = np.dtype(np.uint8)


class GearTensors(NamedTuple):
    """A model's tensors at one gear."""

    #: As the graph takes them, and as they lie in their buffers. AIPP lies between the two.
    inputs: tuple[TensorSpec, ...]
    buffers: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


class AclModelDescription:
    def __init__(
        self,
        recipe: Recipe,
        aipp: Mapping[int, Aipp | DynamicAipp],
        declared: Sequence[TensorSpec],
        outputs_for: Callable[[tuple[TensorSpec, ...]], tuple[TensorSpec, ...]],
        outputs: Sequence[Port],
    ) -> None:
        """Work out each gear's tensors. `declared` has -1 for sizes that a gear or range gives."""
        self.recipe, self.aipp, self.declared = recipe, aipp, declared
        #: All the names by which each output is found.
        self.output_names = [port.names for port in outputs]
        self.by_gear: dict[Gear, GearTensors] = {}
        for gear in recipe.gears:
            sizes = shapes.at_gear({tensor.name: tensor.dims for tensor in declared}, recipe, gear)
            inputs = tuple(t._replace(dims=d) for t, d in zip(declared, sizes, strict=True))
            self.by_gear[gear] = GearTensors(inputs, self.buffers(inputs), outputs_for(inputs))
        self.has_gears = recipe.gears != [()]

        largest = _largest([at_gear.inputs for at_gear in self.by_gear.values()])
        dynamic = [i for i, steps in aipp.items() if isinstance(steps, DynamicAipp)]
        #: For each input with dynamic AIPP, the position of the input that goes with it.
        self.attached = {position: len(declared) + n for n, position in enumerate(dynamic)}
        self.extras = tuple(
            TensorSpec(
                f"{AIPP_INPUT}_{number}".removesuffix("_0"),
                _BYTE,
                (_AIPP_BYTES + _AIPP_BYTES_FOR_EACH_IMAGE * max(largest[position].dims[0], 1),),
            )
            for number, position in enumerate(dynamic)
        )
        if self.has_gears:
            self.extras += (TensorSpec(GEAR_INPUT, np.dtype(np.int64), (len(recipe.gears[0]),)),)
        self.declared_inputs = self.buffers(declared) + self.extras
        self.largest_inputs = self.buffers(largest) + self.extras
        self.largest_outputs = _largest([at_gear.outputs for at_gear in self.by_gear.values()])
        #: As of the latest choice of a gear, or the latest run.
        self.current_outputs = self.largest_outputs

    def buffers(self, inputs: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
        """Return `inputs` as they lie in their buffers, before AIPP."""
        buffers = list(inputs)
        for position, steps in self.aipp.items():
            tensor = inputs[position]
            size = image_shape(tensor.dims, self.recipe.input_format)
            if isinstance(steps, DynamicAipp):
                dims: tuple[int, ...] = (1, steps.max_src_image_size)
            elif OPEN in size:
                dims = (tensor.dims[0], *size)
            else:
                dims = (tensor.dims[0], *steps.source_shape(size))
            buffers[position] = TensorSpec(tensor.name, _BYTE, dims, FORMATS["NHWC"])
        return tuple(buffers)


def _largest(gears: Sequence[tuple[TensorSpec, ...]]) -> tuple[TensorSpec, ...]:
    return tuple(max(same, key=lambda tensor: tensor.size) for same in zip(*gears, strict=True))
