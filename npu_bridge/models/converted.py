"""Applies a recipe to a model: the types of its inputs and outputs, its sizes and its AIPP."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.graph.shapes import ShapeError, infer_shapes
from npu_bridge.models.model import ModelError, Port, StoredModel
from npu_bridge.models.om import aipp_config, shapes
from npu_bridge.models.om.aipp import Aipp, image_shape
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.om.recipe import IMAGE, OPEN, OUTPUT_TYPES, Recipe
from npu_bridge.models.om.shapes import Dims


def converted(model: StoredModel, description: Description) -> StoredModel:
    recipe = description.recipe
    try:
        inputs = tuple(_as_input(port, recipe) for port in model.inputs)
        outputs = tuple(_as_output(port, recipe) for port in model.outputs)
        names = [port.name for port in inputs]
        text = description.texts.get("insert_op_conf")
        aipp = {} if text is None else aipp_config.parse(text, names)
        model = dataclasses.replace(model, inputs=inputs, outputs=outputs, description=description)
        model = dataclasses.replace(model, aipp={i: _fit(a, recipe) for i, a in aipp.items()})
        for dims in gear_shapes(model) if aipp else ():
            for position, steps in model.aipp.items():
                size = image_shape(dims[position], recipe.input_format)
                if isinstance(steps, Aipp):
                    steps.source_shape(size)
    except ValueError as error:
        raise ModelError(str(error)) from None
    return model


def declared_shapes(model: StoredModel) -> dict[str, Dims]:
    try:
        return shapes.declare({port.name: port.shape for port in model.inputs}, model.recipe)
    except ValueError as error:
        raise ModelError(str(error)) from None


def gear_shapes(model: StoredModel) -> list[list[Dims]]:
    """Return the shape of each input, for each gear."""
    declared = declared_shapes(model)
    return [shapes.at_gear(declared, model.recipe, gear) for gear in model.recipe.gears]


def sized_tensors(model: StoredModel, dims: Sequence[Dims]) -> dict[str, tf.Tensor]:
    """Return the model's tensors by name, with the shapes that follow from those of its inputs."""
    given = {
        x.name: tf.TensorSpec([None if size == OPEN else size for size in shape], x.dtype)
        for x, shape in zip(model.tensors()[0], dims, strict=True)
    }
    try:
        return infer_shapes(model.graph.as_graph_def(), given)
    except ShapeError as error:
        sizes = {port.name: list(shape) for port, shape in zip(model.inputs, dims, strict=True)}
        raise ModelError(f"The model cannot take inputs of {show(sizes)}: {error}") from None


def _as_input(port: Port, recipe: Recipe) -> Port:
    if port.name not in recipe.input_fp16_nodes:
        return port
    if port.dtype.kind != "f":
        rule = f"inputs of a floating-point type, and {show(port.name)} is not"
        raise ValueError(must_be("input_fp16_nodes", rule, port.dtype.name))
    return dataclasses.replace(port, dtype=np.dtype(np.float16))


def _as_output(port: Port, recipe: Recipe) -> Port:
    name = recipe.output_type.get(port.name)
    return dataclasses.replace(port, dtype=np.dtype(OUTPUT_TYPES[name])) if name else port


def _fit(steps: Any, recipe: Recipe) -> Any:
    """Switch cropping and padding off if the image's size has gears, as the converter does."""
    if recipe.dynamic_key != IMAGE or not isinstance(steps, Aipp):
        return steps
    unsized = dataclasses.replace(steps, src_image_size_h=0, src_image_size_w=0)
    return dataclasses.replace(unsized, crop=None, padding=Aipp.padding)
