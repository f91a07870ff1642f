"""Applies a recipe to a model: the types of its inputs and outputs, its sizes and its AIPP."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.graph.nodes import tensor_name
from npu_bridge.graph.shapes import ShapeError, infer_shapes
from npu_bridge.models.model import ModelError, Port, StoredModel
from npu_bridge.models.om import aipp_config, shapes
from npu_bridge.models.om.aipp import Aipp, image_shape
from npu_bridge.models.om.aipp_config import DynamicAipp
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.om.recipe import OPEN, OUTPUT_TYPES, Recipe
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
        if aipp:
            model = dataclasses.replace(model, aipp=_fitted(aipp, model))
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
    if port.card_name is None and tensor_name(port.name) == port.tensor:
        port = dataclasses.replace(port, card_name=port.tensor)
    types = {tensor_name(name): dtype for name, dtype in recipe.output_type.items()}
    name = types.get(tensor_name(port.name))
    return dataclasses.replace(port, dtype=np.dtype(OUTPUT_TYPES[name])) if name else port


def _fitted(
    aipp: Mapping[int, Aipp | DynamicAipp], model: StoredModel
) -> dict[int, Aipp | DynamicAipp]:
    """Check each AIPP against its input. As on a card, an open size turns crop and padding off."""
    recipe, declared, fitted = model.recipe, list(declared_shapes(model).items()), dict(aipp)
    for position, steps in aipp.items():
        name, dims = declared[position]
        if name in recipe.input_fp16_nodes:
            raise ValueError(
                f"insert_op_conf and input_fp16_nodes cannot be used together on {show(name)}."
            )
        is_open = OPEN in image_shape(dims, recipe.input_format)
        if not isinstance(steps, Aipp):
            continue
        if is_open or recipe.dynamic_image_size:
            unsized = dataclasses.replace(steps, src_image_size_h=0, src_image_size_w=0)
            fitted[position] = steps = dataclasses.replace(unsized, crop=None, padding=Aipp.padding)
        for gear in gear_shapes(model):
            *sides, channels = image_shape(gear[position], recipe.input_format)
            # A side without a bound is checked at each run. Every format takes a size of 2.
            steps.source_shape([*(2 if side == OPEN else side for side in sides), channels])
    return fitted
