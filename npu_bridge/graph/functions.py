"""The functions of a graph, with their bodies in the form of a graph's own nodes.

A ``FunctionDef`` names a tensor ``node:argument:index``, where a graph says ``node:index``.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.core.framework import function_pb2

from npu_bridge.compat.tf1 import internals
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import (
    abridged,
    altered,
    is_abridged,
    make_node,
    make_placeholder,
    node_name,
    tensor_name,
)
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import inputs_first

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
        self._derived: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(internals.function_names(self._graph))

    def definition(self, name: str) -> Any:
        return self._derived.get(name) or internals.function_of(self._graph, name)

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
            gradient = self._gradient_run_by(node)
            return {"": gradient} if gradient else {}
        return {"": node.op} if internals.has_function(self._graph, node.op) else {}

    def behind(self, nodes: Iterable[tf.NodeDef]) -> set[str]:
        """The functions that `nodes` refer to, for whatever purpose and however indirectly."""

        def referred_to(nodes: Iterable[tf.NodeDef]) -> Iterator[str]:
            for node in nodes:
                for name in (node.op, *(function.name for _, function in _function_attrs(node))):
                    if internals.has_function(self._graph, name):
                        yield name

        def needed_for(name: str) -> list[str]:
            return [*referred_to(self.body(name).nodes), *filter(None, [self.gradient(name)])]

        return reachable(referred_to(nodes), needed_for)

    def graph_def(self, nodes: Sequence[tf.NodeDef]) -> tf.GraphDef:
        """`nodes`, and the functions behind them."""
        graph_def = tf.GraphDef(node=nodes, versions=self._graph.graph_def_versions)
        for name in self.behind(nodes):
            graph_def.library.function.append(self.definition(name))
            if gradient := self.gradient(name):
                graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
        return graph_def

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

    def new_function(
        self,
        name: str,
        arguments: Typed,
        nodes: Sequence[tf.NodeDef],
        results: Sequence[str],
        effects: Sequence[str],
    ) -> Any:
        """Make a ``FunctionDef`` of `nodes`, with `arguments` for the tensors that they lack."""
        function = function_pb2.FunctionDef()
        signature, inner, types = function.signature, self._inner_names(nodes), dict(arguments)
        signature.name = name
        signature.is_stateful = any(node.op in facts.STATEFUL for node in nodes)
        for index, (tensor, dtype) in enumerate(arguments.items()):
            inner[tensor] = signature.input_arg.add(name=f"npu_input_{index}", type=dtype).name
            inner[f"^{node_name(tensor)}:0"] = f"^{inner[tensor]}"
        for node in nodes:
            types |= {f"{node.name}:{i}": t for i, t in enumerate(self._schema.output_types(node))}
            made = altered(node, (inner.get(tensor_name(s), s) for s in node.input))
            if is_abridged(node):
                original = self._graph.get_operation_by_name(node.name).node_def
                made.attr["value"].CopyFrom(original.attr["value"])
            made.attr.pop("_class", None)  # It may name an argument.
            function.node_def.append(made)
        for index, result in enumerate(map(tensor_name, results)):
            output = signature.output_arg.add(name=f"npu_output_{index}", type=types[result])
            function.ret[output.name] = inner[result]
        for effect in dict.fromkeys(effects):
            signature.control_output.append(effect)
            function.control_ret[effect] = effect
        return function

    def _gradient_run_by(self, node: tf.NodeDef) -> str | None:
        """Give the function that a ``SymbolicGradient`` runs, or None if there can be none."""
        forward = node.attr["f"].func.name
        if not internals.has_function(self._graph, forward):
            return None
        if registered := self.gradient(forward):
            return registered
        name = f"{forward}_npu_gradient"
        if name not in self._derived:
            self._derived[name] = self._spelled_out(node, name)
        return name if self._derived[name] else None

    def _spelled_out(self, call: tf.NodeDef, name: str) -> Any:
        """Make the function that TensorFlow would make for `call` at run time, or give None."""
        function = function_pb2.FunctionDef()
        signature, nodes = function.signature, []
        signature.name = name
        for index, dtype in enumerate(self._schema.input_types(call)):
            argument = signature.input_arg.add(name=f"input_{index}", type=dtype)
            nodes.append(make_placeholder(argument.name, dtype))
        arguments = [node.name for node in nodes]
        attrs = {key: call.attr[key] for key in ("f", "Tin", "Tout")}
        nodes.append(make_node("gradients", call.op, arguments, **attrs))
        for index, dtype in enumerate(self._schema.output_types(call)):
            result = signature.output_arg.add(name=f"output_{index}", type=dtype).name
            nodes.append(
                make_node(result, "Identity", [f"gradients:{index}"], T=tf.as_dtype(dtype))
            )
            function.ret[result] = f"{result}:output:0"
        inlined = internals.inline_calls(self.graph_def(nodes), list(function.ret)).node
        if any(node.op == call.op for node in inlined):
            return None
        body = [node for node in inlined if node.name not in arguments]
        inner = self._inner_names(body)
        for node in body:
            function.node_def.append(
                altered(node, (inner.get(tensor_name(s), s) for s in node.input))
            )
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
