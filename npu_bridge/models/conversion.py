"""What ``atc`` does: cuts a model down to its outputs, and proves that its shapes fit."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.passes.precision.policy import lacks_mode
from npu_bridge.graph import card_ops, facts, imported, tags
from npu_bridge.graph.functions import Library
from npu_bridge.graph.nodes import node_name
from npu_bridge.graph.schema import Schema
from npu_bridge.models import cutting, reading, tables
from npu_bridge.models.converted import converted, gear_shapes, sized_tensors
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.om.aipp import Aipp
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.om.recipe import OPEN, Recipe
from npu_bridge.models.ports import STANDS_FOR_TAG, default_results

#: A card's model holds no state, checkpoint or summary, so these give it no output.
_LEFT_OUT = facts.STORES | facts.CHECKPOINTS | facts.REPORTS
_HOST_ONLY = facts.CALLS_PYTHON | facts.READS_INPUT


def convert(
    recipe: Recipe, kept: Collection[str] = (), *, is_onnx: bool = False
) -> tuple[StoredModel, tf.GraphDef]:
    """Return the model, and the graph for its file. The ops `kept` stay float32.

    Raises:
        ValueError: The converter refuses it.
    """
    what = f"The model {show(recipe.model)}"
    if is_onnx:
        source = reading.read_onnx(recipe.model)
        from npu_bridge.models.onnx import frozen  # It needs an extra, as read_onnx has checked.

        graph, recipe = frozen.for_recipe(source, recipe, what)
    else:
        graph, inputs, outputs = _cut(reading.read_frozen(recipe.model), recipe, what)
        recipe = dataclasses.replace(recipe, inputs=inputs, outputs=outputs)
    _mark(graph, kept)
    _check_ops(graph, recipe)
    shaped = f"{what}, with inputs of {show(recipe.input_shape)}," if recipe.input_shape else what
    model = reading.from_frozen(graph, "model", shaped, recipe.inputs, recipe.outputs)
    _check_functions(model, graph)
    recipe = dataclasses.replace(
        recipe, input_shape=_all_shapes(model, recipe), output_type=_output_types(model, recipe)
    )
    model = converted(model, Description.reading_files(recipe))
    with model.description.options() as options:
        policy_for(options, recipe.chip)  # It reads the files.
    for dims in gear_shapes(model):
        sized_tensors(model, dims)
    for steps in model.aipp.values():
        for objection in steps.converters_objections() if isinstance(steps, Aipp) else ():
            log.warn(f"A card's converter may refuse this AIPP. {objection}")
    return model, graph


def _cut(
    frozen: tf.GraphDef, recipe: Recipe, what: str
) -> tuple[tf.GraphDef, list[str], list[str]]:
    """Return the part of `frozen` that the recipe asks for, with its inputs and outputs."""
    nodes = {node.name: node for node in frozen.node}
    for node in nodes.values():
        for source in node.input:
            if node_name(source) not in nodes:
                raise ModelError(f"{what} is damaged: it lacks {show(source)}, which an op takes.")
    outputs = recipe.outputs or default_results(nodes, cutting.schema_of(frozen), _LEFT_OUT)
    ranges = recipe.input_shape_range.items()
    given = recipe.input_shape | {n: [a if a == b else OPEN for a, b in ends] for n, ends in ranges}
    for flag, names in (("out_nodes", outputs), ("input_shape", list(given))):
        for name in names:
            if node_name(name) not in nodes:
                message = must_be(f"Each name in --{flag}", "an op of the graph", name)
                raise ModelError(f"{message}.{suggestion(name, nodes)}")
    graph = cutting.cut(frozen, outputs, given)
    tables.embed_files(graph, what)
    own = (n.name for n in graph.node if n.op == "Placeholder" and STANDS_FOR_TAG not in n.attr)
    return graph, list(dict.fromkeys([*given, *own])), outputs


def _mark(graph: tf.GraphDef, kept: Collection[str]) -> None:
    """Tag the ops that stay float32. Each of `kept` is a name, or ``OpType::`` and a type."""
    unmatched = set(kept)
    types = {line: card_ops.families_named(line[8:]) for line in kept if line[:8] == "OpType::"}
    for node in graph.node:
        name, own_type = imported.decoded(node.name), f"OpType::{imported.shown_type(node)}"
        lines = [
            t for t, found in types.items() if t == own_type or tags.card_family(node) in found
        ]
        if lines or name in kept:
            node.attr[tags.KEEP_DTYPE_TAG].s = b"yes"
            unmatched -= {name, *lines}
    if unmatched:
        log.warn(f"--keep_dtype names {show(sorted(unmatched))}, which the model does not have.")


def _check_ops(graph: tf.GraphDef, recipe: Recipe) -> None:
    if recipe.chip and (objection := lacks_mode(recipe.chip, recipe.precision_mode)):
        raise ModelError(objection)
    table = card_ops.table(recipe.chip)
    for node in graph.node:
        row = table.get(tags.card_family(node))
        op = f"{show(imported.decoded(node.name))} ({imported.shown_type(node)})"
        if node.op in _HOST_ONLY:
            raise ModelError(
                f"Only a script's own process can run {op}. Cut it off with --out_nodes, or name "
                f"each output that it gives in --input_shape, as in {node.name}:0:1,8."
            )
        is_float32 = "T" in node.attr and node.attr["T"].type == tf.float32.as_datatype_enum
        lacks_it = (
            (is_float32 or imported.is_entry(node)) and row is not None and not row.has("float32")
        )
        if lacks_it and recipe.precision_mode == "must_keep_origin_dtype":
            raise ModelError(
                f"The {recipe.soc_version} has no float32 for {op}. Use allow_fp32_to_fp16."
            )


def _check_functions(model: StoredModel, graph: tf.GraphDef) -> None:
    library = Library(Schema(model.graph))
    for name in sorted(library.behind(graph.node) if graph.library.function else ()):
        for node in library.body(name).nodes:
            if node.op in _HOST_ONLY:
                raise ModelError(
                    f"Only a script's own process can run {show(node.name)} ({node.op}), in the "
                    f"function {show(name)}. Cut its call off with --out_nodes or --input_shape."
                )


def _all_shapes(model: StoredModel, recipe: Recipe) -> dict[str, list[int]]:
    shapes = {}
    for port in model.inputs:
        if port.dtype.hasobject:
            raise ModelError(
                f"The input {show(port.name)} holds strings, which a card cannot take."
            )
        if port.name not in recipe.input_shape_range:
            is_given = port.name in recipe.input_shape
            if port.shape is None or (None in port.shape and not is_given):
                shape = port.shape and [size or OPEN for size in port.shape]
                raise ModelError(
                    f"The input {show(port.name)} has the open shape {shape}. Give its sizes in "
                    f'--input_shape="{port.name}:...", or nothing after the colon for a scalar.'
                )
            shapes[port.name] = [OPEN if size is None else size for size in port.shape]
    return shapes


def _output_types(model: StoredModel, recipe: Recipe) -> dict[str, str]:
    """Return the outputs' types by name. A float type for all leaves integers as they are."""
    names = [port.name for port in model.outputs]
    for port in model.outputs:
        if port.dtype.hasobject:
            raise ModelError(
                f"The output {show(port.name)} holds strings, which a card cannot give."
            )
    if common := recipe.output_type.get("*"):
        return {p.name: common for p in model.outputs if p.dtype.kind == "f" or "INT" in common}
    for name in recipe.output_type:
        if name not in names:
            raise ModelError(must_be("Each name in --output_type", f"one of {names}", name))
    return recipe.output_type
