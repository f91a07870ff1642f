"""What is known of a stored model before it is loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.models.om.aipp import Aipp
from npu_bridge.models.om.aipp_config import DynamicAipp
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.om.recipe import OPEN, Recipe

_PLAIN = Description(Recipe(), {})
#: None for a size, or a rank, that the graph leaves open.
Shape = tuple[int | None, ...] | None


class ModelError(ValueError):
    """A model cannot be used as asked."""


class ModelPathError(ModelError):
    """A model's file or folder cannot be opened."""


class ModelFormatError(ModelError):
    """A model is damaged, or of a kind that cannot be run."""


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    #: What the user calls it: a signature's key, or a node's name.
    name: str
    tensor: str
    #: ``object`` for strings.
    dtype: np.dtype[Any]
    shape: Shape
    #: What the vendor's converter calls it, if not `name`. AscendCL reports this one.
    card_name: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Every name by which it is found."""
        return (self.name, self.card_name) if self.card_name else (self.name,)


class Setup(NamedTuple):
    """A run that prepares a model's state."""

    target: str
    #: What gives each value to feed. Weights are read only once the device has room for them.
    feeds: Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class StoredModel:
    name: str
    graph: tf.Graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup: tuple[Setup, ...] = ()
    #: What the converter was told. A port's type may then differ from its tensor's.
    description: Description = _PLAIN
    #: By the position of an input.
    aipp: Mapping[int, Aipp | DynamicAipp] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return self.description.recipe

    @property
    def is_converted(self) -> bool:
        return self.description is not _PLAIN

    def tensors(self) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Return the tensors of the inputs, and those of the outputs."""
        find = self.graph.get_tensor_by_name
        return [find(x.tensor) for x in self.inputs], [find(y.tensor) for y in self.outputs]


def fits(shape: Sequence[int], declared: Sequence[int | None] | None) -> bool:
    """Whether `shape` matches `declared`, in which None and -1 are open sizes."""
    if declared is None:
        return True
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(fixed in (None, OPEN, n) for n, fixed in pairs)


def shape_of(shape: tf.TensorShape) -> Shape:
    return None if shape.rank is None else tuple(shape.as_list())
