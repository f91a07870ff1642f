"""What ``atc`` does: cuts a frozen graph down to its outputs, and proves that its shapes fit."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.passes.precision.policy import lacks_mode
from npu_bridge.graph import card_ops, facts, tags
from npu_bridge.graph.nodes import Nodes, make_placeholder, node_name
from npu_bridge.graph.outputs import default_outputs
from npu_bridge.graph.walks import needed_by
from npu_bridge.models import reading
from npu_bridge.models.converted import converted, gear_shapes, sized_tensors
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.om.om_file import Description
from npu_bridge.models.om.recipe import OPEN, RANGE, Recipe

#: A card's model holds no state, checkpoint or summary, so these give it no output.
_LEFT_OUT = facts.STORES | facts.CHECKPOINTS | facts.REPORTS
_HOST_ONLY = facts.CALLS_PYTHON | facts.READS_INPUT


def convert(recipe: Recipe, kept: Collection[str] = ()) -> tuple[StoredModel, tf.GraphDef]:
    """Return the model, and the graph for its file. The ops `kept` stay float32.

    Raises:
        ValueError: The converter refuses it.
    """
    frozen, what = reading.read_frozen(recipe.model), f"The model {show(recipe.model)}"
    nodes = {node.name: node for node in frozen.node}
    for node in nodes.values():
        for source in node.input:
            if node_name(source) not in nodes:
                raise ModelError(f"{what} is damaged: it lacks {show(source)}, which an op takes.")
    outputs = recipe.outputs or default_outputs(nodes, _LEFT_OUT)
    named = [*recipe.input_shape, *recipe.input_shape_range]
    for flag, names in (("out_nodes", outputs), ("input_shape", named)):
        for name in names:
            if (node_name(name) if flag == "out_nodes" else name) not in nodes:
                message = must_be(f"Each name in --{flag}", "an op of the graph", name)
                raise ModelError(f"{message}.{suggestion(name, nodes)}")

    graph = _cut(frozen, nodes, outputs, recipe, what)
    inputs = list(dict.fromkeys([*named, *(n.name for n in graph.node if n.op == "Placeholder")]))
    _mark(graph, kept)
    _check_ops(graph, recipe)
    recipe = dataclasses.replace(recipe, inputs=inputs, outputs=outputs)
    shaped = f"{what}, with inputs of {show(recipe.input_shape)}," if recipe.input_shape else what
    model = reading.from_frozen(graph, "model", shaped, inputs, outputs)
    recipe = dataclasses.replace(
        recipe, input_shape=_all_shapes(model, recipe), output_type=_output_types(model, recipe)
    )
    model = converted(model, Description.reading_files(recipe))
    with model.description.options() as options:
        policy_for(options, recipe.chip)  # It reads the files.
    for dims in gear_shapes(model):
        sized_tensors(model, dims)
    return model, graph


def _cut(
    frozen: tf.GraphDef, nodes: Nodes, outputs: Sequence[str], recipe: Recipe, what: str
) -> tf.GraphDef:
    """Keep what `outputs` need, with a placeholder of the given shape for each named input."""
    ranges = recipe.input_shape_range.items()
    given = recipe.input_shape | {n: [a if a == b else OPEN for a, b in ends] for n, ends in ranges}
    needed = needed_by(nodes, outputs, {f"{name}:0" for name in given})
    graph = tf.GraphDef(versions=frozen.versions, library=frozen.library)
    for name, node in nodes.items():
        if name in given:
            dims = [None if size == OPEN else size for size in given[name]]
            is_scalar = dims == [1] and _declared_shape(node) == tf.TensorShape([])
            graph.node.append(
                make_placeholder(name, _type_of(node, what), [] if is_scalar else dims)
            )
        elif name in needed:
            graph.node.append(node)
            graph.node[-1].device = ""
            for stale in ("_output_shapes", "_class"):
                graph.node[-1].attr.pop(stale, None)
    return graph


def _declared_shape(node: tf.NodeDef) -> tf.TensorShape:
    return tf.TensorShape(node.attr["shape"].shape if "shape" in node.attr else None)


def _type_of(node: tf.NodeDef, what: str) -> int:
    for name in ("dtype", "DstT", "out_type", "output_type", "T"):
        if name in node.attr:
            return int(node.attr[name].type)
    if "output_types" in node.attr:
        return int(node.attr["output_types"].list.type[0])
    raise ModelError(f"{what} cannot take an input at {show(node.name)}, a {node.op}.")


def _mark(graph: tf.GraphDef, kept: Collection[str]) -> None:
    """Tag the ops that stay float32. Each of `kept` is a name, or ``OpType::`` and a type."""
    unmatched = set(kept)
    types = {line: card_ops.families_named(line[8:]) for line in kept if line[:8] == "OpType::"}
    for node in graph.node:
        lines = [line for line, found in types.items() if facts.family(node.op) in found]
        if lines or node.name in kept:
            node.attr[tags.KEEP_DTYPE_TAG].s = b"yes"
            unmatched -= {node.name, *lines}
    if unmatched:
        log.warn(f"--keep_dtype names {show(sorted(unmatched))}, which the model does not have.")


def _check_ops(graph: tf.GraphDef, recipe: Recipe) -> None:
    if recipe.chip and (objection := lacks_mode(recipe.chip, recipe.precision_mode)):
        raise ModelError(objection)
    table = card_ops.table(recipe.chip)
    for node in graph.node:
        row, op = table.get(facts.family(node.op)), f"{show(node.name)} ({node.op})"
        if node.op in _HOST_ONLY:
            raise ModelError(
                f"Only a script's own process can run {op}. Cut it off with --out_nodes, or name "
                "the op after it in --input_shape."
            )
        is_float32 = "T" in node.attr and node.attr["T"].type == tf.float32.as_datatype_enum
        lacks_it = is_float32 and row is not None and not row.has("float32")
        if lacks_it and recipe.precision_mode == "must_keep_origin_dtype":
            raise ModelError(
                f"The {recipe.soc_version} has no float32 for {op}. Use allow_fp32_to_fp16."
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
                    f'--input_shape="{port.name}:...", or in --{RANGE}.'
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
