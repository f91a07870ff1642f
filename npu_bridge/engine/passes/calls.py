"""Sends the bodies of a call through the pipeline too, and gives the call the results.

Each call gets functions of its own, since their form follows from its inputs, and since the same
function may serve an input pipeline. They are named by their content.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.functions import calling
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import control_inputs, data_inputs, make_node, node_name

#: XLA has no kernels for what the passes add.
_COMPILE_ATTRS = ("_XlaCompile", "_XlaMustCompile")


class ExtraTensor(NamedTuple):
    """A tensor that passes in or out of a call, beyond its signature.

    On the side where it starts, it is named as a tensor. On the other, a node of that name is made.
    """

    dtype: int
    outside: str
    #: By the part that each function plays.
    inside: Mapping[str, str]


@dataclass
class CallExtension:
    """What passes add to a call. In a loop, each argument has the result of the same index."""

    arguments: list[ExtraTensor] = field(default_factory=list)
    results: list[ExtraTensor] = field(default_factory=list)
    #: The nodes that these need: outside, and in each part.
    outside: list[tf.NodeDef] = field(default_factory=list)
    inside: dict[str, list[tf.NodeDef]] = field(default_factory=dict)


Extender = Callable[[Call, Scope, CallExtension], None]


class Calls:
    def __init__(
        self,
        rewrite: Callable[[Iterable[tf.NodeDef], Scope], list[tf.NodeDef]],
        extenders: Sequence[Extender],
        define: Callable[[Any], None],
        inlines: bool,
        must_open: Callable[[Call, Scope], bool],
    ) -> None:
        """Rewrite the calls that hold a collective, and those for which `must_open` holds.

        `inlines` is whether the script lets TensorFlow inline functions.
        """
        self._must_open = must_open
        self._inlines = inlines
        self._rewrite = rewrite
        self._extenders = extenders
        self._define = define

    def __call__(self, node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
        call = scope.inlined.calls.get(scope.prefix + node.name)
        if call is None or node.op in facts.STORES:  # A kernel may have replaced the call.
            return [node]
        if not (self._must_open(call, scope) or _holds_collective(call, scope)):
            return [node]
        extension = CallExtension()
        for extend in self._extenders:
            extend(call, scope, extension)
        functions = {part: self._function(call, part, scope, extension) for part in call.bodies}
        if all(functions[part] == body.name for part, body in call.bodies.items()):
            return [node]

        count = len(scope.inlined.schema.output_types(node))
        results = [
            _copy(extra.outside, f"{node.name}:{count + index}", extra.dtype)
            for index, extra in enumerate(extension.results)
        ]
        extended = _extended(calling(node, functions), extension)
        if self._inlines and node.op in facts.PLAIN_CALLS:
            # Rounding and taps count as side effects, which would keep it from being inlined.
            extended.attr["_lower_as_multi_device_function"].b = True
            extended.input.extend(_waits_for_arguments(node, scope))
        return [*extension.outside, extended, *results]

    def _function(self, call: Call, part: str, scope: Scope, extension: CallExtension) -> str:
        body, inlined = call.bodies[part], scope.inlined
        nodes = self._rewrite(body.nodes, Scope(scope.roles, call.prefix(part), is_function=True))
        arguments = {f"npu_argument_{i}": extra for i, extra in enumerate(extension.arguments)}
        results = [(e.inside[part], e.dtype) for e in extension.results if part in e.inside]
        if nodes == body.nodes and not arguments and not results:
            return body.name

        nodes += (_copy(extra.inside[part], name, extra.dtype) for name, extra in arguments.items())
        nodes += extension.inside.get(part, ())
        types = {name: extra.dtype for name, extra in arguments.items()}
        function = inlined.library.redefined(body, nodes, types, results)
        for name in _COMPILE_ATTRS:
            function.attr.pop(name, None)
        digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
        function.signature.name = f"{body.name}_npu_{digest[:12]}"
        inlined.schema.declare(function.signature)
        self._define(function)
        return str(function.signature.name)


def _holds_collective(call: Call, scope: Scope) -> bool:
    """Whether a call's bodies have a collective, which then needs a function of its own."""
    prefixes = tuple(map(call.prefix, call.bodies))
    return any(name.startswith(prefixes) for name in scope.inlined.collectives)


def _waits_for_arguments(call: tf.NodeDef, scope: Scope) -> list[str]:
    """Give the control inputs that TensorFlow adds to a call that it chooses to inline.

    Without them, the body could read a variable before an update that an argument waits for.
    """
    sources = dict.fromkeys(map(node_name, data_inputs(call)))
    takes_handle = tf.resource.as_datatype_enum in scope.inlined.schema.input_types(call)
    given = (scope.inlined.nodes.get(scope.prefix + name) for name in sources)
    is_in_loop = any(n and n.op in facts.ENTERS and n.attr["is_constant"].b for n in given)
    if not (is_in_loop or (takes_handle and not control_inputs(call))):
        return []
    return [f"^{name}" for name in sources if f"^{name}" not in call.input]


def _extended(call: tf.NodeDef, extension: CallExtension) -> tf.NodeDef:
    given = (extra.outside for extra in extension.arguments)
    call.input[:] = [*data_inputs(call), *given, *control_inputs(call)]
    typed = {"T": extension.arguments, "Tin": extension.arguments, "Tout": extension.results}
    for name in typed.keys() & set(call.attr):
        call.attr[name].list.type.extend(extra.dtype for extra in typed[name])
    if "output_shapes" in call.attr and (shapes := call.attr["output_shapes"].list.shape):
        shapes.extend(tf.TensorShape(None).as_proto() for _ in extension.results)
    for name in (*_COMPILE_ATTRS, "_output_shapes"):
        call.attr.pop(name, None)
    call.ClearField("experimental_type")
    return call


def _copy(name: str, source: str, dtype: int) -> tf.NodeDef:
    return make_node(name, "Identity", [source], T=tf.as_dtype(dtype))
