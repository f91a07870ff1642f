"""Keeps the updates of variables, and what goes into input pipelines, in float32.

``weight * 0.99`` is lowered if a layer takes it, and must not be if it is stored. But a node's form
cannot depend on who uses it. So a lowered op that could be part of an update has a float32 copy,
which is not rounded and takes the copies of its inputs. Stores and optimizers read the copies, and
all else reads the originals. TensorFlow computes only the form that a run needs.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.calls import CallExtension, ExtraTensor
from npu_bridge.engine.passes.precision.analysis import PrecisionAnalysis
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import altered, data_inputs, make_node, node_name, split_input
from npu_bridge.graph.roles import Role

_SUFFIX = "/_npu_exact"


def exact(source: str, prefix: str, analysis: PrecisionAnalysis) -> str:
    """Give the float32 copy of a tensor of the scope `prefix`, or the tensor if it has none."""
    name, index = split_input(source)
    if index is None or not analysis[prefix + source].has_float32_copy:
        return source
    return (
        f"{name}{_SUFFIX}_{index}:0"
        if prefix + name in analysis.inlined.calls
        else f"{name}{_SUFFIX}:{index}"
    )


def reading_copies(node: tf.NodeDef, scope: Scope, analysis: PrecisionAnalysis) -> tf.NodeDef:
    # Both forms must take the same branch.
    count = 1 if node.op in facts.SWITCHES else len(node.input)
    inputs = [*(exact(s, scope.prefix, analysis) for s in node.input[:count]), *node.input[count:]]
    return node if inputs == node.input else altered(node, inputs)


def with_copy(
    node: tf.NodeDef, scope: Scope, analysis: PrecisionAnalysis
) -> tuple[tf.NodeDef, list[tf.NodeDef]]:
    """Give `node` as it must be beside its float32 copy, and the nodes of that copy, if any."""
    count = len(data_inputs(node)) if node.op == "IdentityN" else 1
    if not any(
        analysis[f"{scope.prefix}{node.name}:{index}"].has_float32_copy for index in range(count)
    ):
        return node, []
    copy = altered(node, reading_copies(node, scope, analysis).input, node.name + _SUFFIX)
    added, inputs, waits = list[tf.NodeDef](), list(copy.input), []
    for position, dtype in enumerate(scope.inlined.schema.input_types(node)):
        if node.op not in facts.MOVES and Role.REFERENCE in scope.role(copy.input[position]):
            # An update that waits for the original must not overtake the copy's read.
            inputs[position] = f"{copy.name}/read_{position}"
            source = scope.as_read_by(copy, position, added)
            added.append(make_node(inputs[position], "DeepCopy", [source], T=tf.as_dtype(dtype)))
            waits.append(f"^{inputs[position]}")
    return altered(node, [*node.input, *waits]), [*added, altered(copy, inputs)]


def through_call(
    call: Call, scope: Scope, extension: CallExtension, analysis: PrecisionAnalysis
) -> None:
    """Pass the float32 copies in and out of a call, beside their originals."""
    schema, key, prefix = scope.inlined.schema, call.node.name, scope.prefix
    name, first = key.removeprefix(prefix), call.first_argument
    results = [
        i
        for i, _ in enumerate(schema.output_types(call.node))
        if analysis[f"{key}:{i}"].has_float32_copy
    ]
    sources = [source.removeprefix(prefix) for source in data_inputs(call.node)[first:]]
    given = [i for i, source in enumerate(sources) if analysis[prefix + source].has_float32_copy]

    for index in results if call.is_loop else given:
        inside = {part: list(body.arguments)[index] + _SUFFIX for part, body in call.bodies.items()}
        dtype = schema.input_types(call.node)[first + index]
        extension.arguments.append(
            ExtraTensor(dtype, exact(sources[index], prefix, analysis), inside)
        )
    for index in results:
        inside = {
            part: exact(body.results[index], call.prefix(part), analysis)
            for part, body in call.bodies.items()
            if part != "cond"
        }
        outside = node_name(exact(f"{name}:{index}", prefix, analysis))
        extension.results.append(
            ExtraTensor(schema.output_types(call.node)[index], outside, inside)
        )
