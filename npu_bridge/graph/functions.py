"""The functions of a graph, with their bodies in the form of a graph's own nodes.

A ``FunctionDef`` names a tensor ``node:argument:index``, where a graph says ``node:index``.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import abridged, altered, is_abridged, tensor_name
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.walks import inputs_first, reachable
from npu_bridge.tf1 import internals

#: Tensors by name, and their types.
Typed = Mapping[str, int]


class Body(NamedTuple):
    name: str
    #: They are used like nodes, but are not among the `nodes`.
    arguments: Typed
    #: Inputs come before their users, and large constants are abridged.
    nodes: list[tf.NodeDef]
    results: list[str]
    result_types: list[int]
    #: The nodes that run whether or not a result needs them.
    effects: list[str]


class Library:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._graph = schema.graph
        self._bodies: dict[str, Body] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(internals.function_names(self._graph))

    def definition(self, name: str) -> Any:
        return internals.function_of(self._graph, name)

    def gradient(self, name: str) -> str | None:
        return internals.gradient_function_of(self._graph, name)

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            self._bodies[name] = self._read(self.definition(name))
        return self._bodies[name]

    def called_by(self, node: tf.NodeDef) -> dict[str, str]:
        """The functions that `node` runs as a part of the model, by the part that each plays.

        Those of datasets are not among them. The parts have the names that TensorFlow gives them
        when it inlines a call.
        """
        if node.op in facts.CALLS:
            return {part: function.name for part, function in _function_attrs(node)}
        if node.op == "SymbolicGradient":
            forward = node.attr["f"].func.name
            is_known = internals.has_function(self._graph, forward)
            gradient = self.gradient(forward) if is_known else None
            return {"": gradient} if gradient else {}
        return {"": node.op} if internals.has_function(self._graph, node.op) else {}

    def behind(self, nodes: Iterable[tf.NodeDef]) -> set[str]:
        """The functions that `nodes` refer to, for whatever purpose and however indirectly."""

        def referred_to(nodes: Iterable[tf.NodeDef]) -> Iterator[str]:
            for node in nodes:
                for name in (node.op, *(function.name for _, function in _function_attrs(node))):
                    if internals.has_function(self._graph, name):
                        yield name

        return reachable(referred_to(nodes), lambda name: referred_to(self.body(name).nodes))

    def redefined(
        self,
        body: Body,
        nodes: Sequence[tf.NodeDef],
        more_arguments: Typed,
        more_results: Sequence[tuple[str, int]],
    ) -> Any:
        """The ``FunctionDef`` of `body` with other `nodes`, and a longer signature."""
        original = self.definition(body.name)
        function = copy.deepcopy(original)
        whole = {node.name: node for node in original.node_def}
        inner = self._inner_names(nodes)

        def named(source: str) -> str:
            return inner.get(tensor_name(source), source.removesuffix(":0"))

        del function.node_def[:]
        for node in nodes:
            restored = whole[node.name] if is_abridged(node) else node
            function.node_def.append(altered(restored, map(named, node.input)))
        for argument, result in zip(function.signature.output_arg, body.results, strict=True):
            function.ret[argument.name] = named(result)
        for name, dtype in more_arguments.items():
            function.signature.input_arg.add(name=name, type=dtype)
            function.attr.pop("_input_shapes", None)
        for index, (result, dtype) in enumerate(more_results):
            function.signature.output_arg.add(name=f"npu_result_{index}", type=dtype)
            function.ret[f"npu_result_{index}"] = named(result)
        function.signature.is_stateful |= any(node.op in facts.STATEFUL for node in nodes)
        return function

    def _read(self, function: Any) -> Body:
        signature = function.signature
        outer = {inner: name for name, inner in self._inner_names(function.node_def).items()}

        def named(source: str) -> str:
            return outer.get(source, source).removesuffix(":0")

        nodes = [altered(abridged(node), map(named, node.input)) for node in function.node_def]
        return Body(
            signature.name,
            {argument.name: argument.type for argument in signature.input_arg},
            inputs_first(nodes),
            [named(function.ret[argument.name]) for argument in signature.output_arg],
            [argument.type for argument in signature.output_arg],
            sorted(function.control_ret.values()),
        )

    def _inner_names(self, nodes: Iterable[tf.NodeDef]) -> dict[str, str]:
        return {
            f"{node.name}:{index}": name
            for node in nodes
            for index, name in enumerate(self._schema.output_names(node))
        }


def calling(call: tf.NodeDef, functions: Mapping[str, str]) -> tf.NodeDef:
    """A copy of `call` that runs other functions, given as `Library.called_by` gives them."""
    call = copy.deepcopy(call)
    if call.op in facts.CALLS:
        for part, function in _function_attrs(call):
            function.name = functions[part]
    else:
        call.op = functions[""]
        for name in [name for name in call.attr if not name.startswith("_")]:
            del call.attr[name]
    return call


def _function_attrs(node: tf.NodeDef) -> Iterator[tuple[str, Any]]:
    for name in sorted(node.attr):
        attr = node.attr[name]
        if attr.HasField("func"):
            yield "" if name == "f" else name.removesuffix("_branch"), attr.func
        for index, function in enumerate(attr.list.func):
            yield f"branch{index}", function
