"""Keeps the updates of variables, and what goes into input pipelines, in float32.

``weight * 0.99`` is lowered if a layer takes it, and must not be if it is stored. But a node's form
cannot depend on who uses it. So a lowered op that could be part of an update has a *twin*: a copy
that is not rounded, and that takes the twins of its inputs. Stores and optimizers read the twins,
and all else reads the originals. TensorFlow computes only the form that a run needs.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.calls import Extension, Extra
from npu_bridge.engine.passes.precision.traits import Traits
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import altered, data_inputs, make_node, node_name, split_input
from npu_bridge.graph.roles import Role

_SUFFIX = "/_npu_exact"


def exact(source: str, prefix: str, traits: Traits) -> str:
    """The twin of a tensor of the scope `prefix`, or the tensor itself if it has none."""
    name, index = split_input(source)
    if index is None or not traits[prefix + source].has_twin:
        return source
    return (
        f"{name}{_SUFFIX}_{index}:0"
        if prefix + name in traits.inlined.calls
        else f"{name}{_SUFFIX}:{index}"
    )


def reading_twins(node: tf.NodeDef, scope: Scope, traits: Traits) -> tf.NodeDef:
    # Both forms must take the same branch.
    count = 1 if node.op in facts.SWITCHES else len(node.input)
    inputs = [*(exact(s, scope.prefix, traits) for s in node.input[:count]), *node.input[count:]]
    return node if inputs == node.input else altered(node, inputs)


def with_twin(
    node: tf.NodeDef, scope: Scope, traits: Traits
) -> tuple[tf.NodeDef, list[tf.NodeDef]]:
    """Gives `node` as it must be beside its twin, and the twin's nodes, if it has one."""
    count = len(data_inputs(node)) if node.op == "IdentityN" else 1
    if not any(traits[f"{scope.prefix}{node.name}:{index}"].has_twin for index in range(count)):
        return node, []
    twin = altered(node, reading_twins(node, scope, traits).input, node.name + _SUFFIX)
    added, inputs, waits = list[tf.NodeDef](), list(twin.input), []
    for position, dtype in enumerate(scope.inlined.schema.input_types(node)):
        if node.op not in facts.MOVES and Role.REFERENCE in scope.role(twin.input[position]):
            # An update that waits for the original must not overtake the twin's read.
            inputs[position] = f"{twin.name}/read_{position}"
            source = scope.as_read_by(twin, position, added)
            added.append(make_node(inputs[position], "DeepCopy", [source], T=tf.as_dtype(dtype)))
            waits.append(f"^{inputs[position]}")
    return altered(node, [*node.input, *waits]), [*added, altered(twin, inputs)]


def through_call(call: Call, scope: Scope, extension: Extension, traits: Traits) -> None:
    """Twins pass in and out beside their originals."""
    schema, key, prefix = scope.inlined.schema, call.node.name, scope.prefix
    name, first = key.removeprefix(prefix), call.first_argument
    results = [
        i for i, _ in enumerate(schema.output_types(call.node)) if traits[f"{key}:{i}"].has_twin
    ]
    sources = [source.removeprefix(prefix) for source in data_inputs(call.node)[first:]]
    given = [i for i, source in enumerate(sources) if traits[prefix + source].has_twin]

    for index in results if call.is_loop else given:
        inside = {part: list(body.arguments)[index] + _SUFFIX for part, body in call.bodies.items()}
        dtype = schema.input_types(call.node)[first + index]
        extension.arguments.append(Extra(dtype, exact(sources[index], prefix, traits), inside))
    for index in results:
        inside = {
            part: exact(body.results[index], call.prefix(part), traits)
            for part, body in call.bodies.items()
            if part != "cond"
        }
        outside = node_name(exact(f"{name}:{index}", prefix, traits))
        extension.results.append(Extra(schema.output_types(call.node)[index], outside, inside))
