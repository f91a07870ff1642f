"""Makes a frozen graph of an ONNX model, with the inputs and outputs that the user names."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import onnx
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.graph import imported
from npu_bridge.graph.imported import End
from npu_bridge.models.model import ModelError
from npu_bridge.models.om.recipe import OPEN, RANGE, Recipe
from npu_bridge.models.onnx.importer import Shape, declared_shape, import_model, name_nodes
from npu_bridge.models.onnx.source import OnnxSource

T = TypeVar("T")


def as_it_is(source: OnnxSource, outputs: Sequence[str] | None, what: str) -> tf.GraphDef:
    """Import a model with its own shapes. `outputs` may name any of its values."""
    name_nodes(source)
    graph = source.model.graph
    values = [name for node in graph.node for name in node.output]
    named = [_among("outputs", name, values, "the model's values") for name in outputs or ()]
    chosen = _by_value(graph, named or [value.name for value in graph.output])
    return _frozen(source, {}, chosen, what)


def for_recipe(source: OnnxSource, recipe: Recipe, what: str) -> tuple[tf.GraphDef, Recipe]:
    """Import a model for ``atc``. The recipe that it gives spells each name as the model does."""
    name_nodes(source)
    inputs = {value.name: value for value in source.inputs}

    def by_input(flag: str, given: Mapping[str, T]) -> dict[str, T]:
        rule = f"an input of the model, {show(list(inputs))}"
        return {_among(f"Each name in --{flag}", n, inputs, rule): v for n, v in given.items()}

    outputs = _outputs(source.model.graph, recipe.outputs)
    aliases = {alias: end.name for end in outputs for alias in _aliases(end)}
    recipe = dataclasses.replace(
        recipe,
        inputs=list(inputs),
        outputs=[end.name for end in outputs],
        input_shape=by_input("input_shape", recipe.input_shape),
        input_shape_range=by_input(RANGE, recipe.input_shape_range),
        input_fp16_nodes=list(by_input("input_fp16_nodes", dict.fromkeys(recipe.input_fp16_nodes))),
        output_type={aliases.get(name, name): t for name, t in recipe.output_type.items()},
    )
    ranges = recipe.input_shape_range.items()
    given = recipe.input_shape | {n: [a if a == b else OPEN for a, b in ends] for n, ends in ranges}
    shapes = {name: _shape(inputs[name], dims) for name, dims in given.items()}
    return _frozen(source, shapes, outputs, what), recipe


def _frozen(
    source: OnnxSource, shapes: Mapping[str, Shape], outputs: list[End], what: str
) -> tf.GraphDef:
    """Import the model. Each of `outputs` has an ONNX value for its tensor as yet."""
    inputs = [value.name for value in source.inputs]
    graph, tensors = import_model(source, shapes, [end.tensor for end in outputs], what)
    ends = imported.Ends(
        [End(name, tensors[name], name) for name in inputs],
        [end._replace(tensor=tensors[end.tensor]) for end in outputs],
    )
    ends.write(graph.node.add())
    return graph


def _shape(value: onnx.ValueInfoProto, dims: Sequence[int]) -> Shape:
    declared = declared_shape(value)
    if declared == [] and list(dims) == [1]:
        return []
    if declared is not None and len(declared) != len(dims):
        rule = f"of rank {len(declared)}, like {[size or OPEN for size in declared]}"
        raise ModelError(must_be(f"The shape of {show(value.name)}", rule, list(dims)))
    return [None if size == OPEN else size for size in dims]


def _outputs(graph: onnx.GraphProto, names: Sequence[str] | None) -> list[End]:
    """Choose outputs by the names of the graph's own, or else each as ``node:index``."""
    own = [value.name for value in graph.output]
    found = [next((n for n in (name, f"{name}:0") if n in own), None) for name in names or own]
    if None not in found:
        return _by_value(graph, list(filter(None, found)))
    values = {
        f"{n.name}:{i}": value for n in graph.node for i, value in enumerate(n.output) if value
    }
    rule = "node:index, unless all are outputs of the model"
    chosen = (_among("Each name in --out_nodes", name, values, rule) for name in names or ())
    return [End(name, values[name], name) for name in chosen]


def _by_value(graph: onnx.GraphProto, values: Sequence[str]) -> list[End]:
    makers = {value: f"{n.name}:{i}" for n in graph.node for i, value in enumerate(n.output)}
    return [End(name, name, f"{makers.get(name, f'{name}:0')}:{name}") for name in values]


def _aliases(end: End) -> list[str]:
    """Give the names by which ``--output_type`` may mean an output, which have no ``:0``."""
    by_node = end.card_name.removesuffix(f":{end.name}")
    return [name.removesuffix(":0") for name in (by_node, end.card_name, end.name)]


def _among(argument: str, name: str, known: Collection[str], rule: str) -> str:
    """Give `name` as it is known, with the ``:0`` that the flags' parser may have taken off."""
    for spelt in (name, f"{name}:0"):
        if spelt in known:
            return spelt
    raise ModelError(f"{must_be(argument, rule, name)}.{suggestion(name, known)}")
