"""Runs the plans of a traced function as functions of the eager runtime."""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat import function_calls
from npu_bridge.compat.tf1.internals import has_function
from npu_bridge.engine.backend.host_ops import HostOps
from npu_bridge.engine.passes.precision import Precision
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import RunRequest, Signature, Step
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import altered, control_inputs, data_inputs, node_name
from npu_bridge.graph.walks import needed_by

_MUST_COMPILE = "_XlaMustCompile"
#: With these, TensorFlow would take a plan for another form of the user's function.
_OWN_TO_THE_ORIGINAL = ("api_implements", "forward_function_name", "backward_function_name")


class FunctionBackend:
    """Each plan takes all arguments of the function from its request, and then its extra feeds."""

    def __init__(self, function: function_calls.TracedFunction, signature: Signature) -> None:
        self._function, self._signature = function, signature
        self._host_ops = HostOps()
        self._defined: list[str] = []
        weakref.finalize(self, function_calls.remove, self._defined).atexit = False

    def attach(self, source: DeviceGraph) -> FunctionBackend:
        self._source = source
        return self

    def compile(self, signature: Signature) -> Step:
        """Define the function of `signature`. What observers fetch comes back as arrays."""
        source, graph = self._source, self._function.graph
        while source.new_functions:
            function, _ = source.new_functions.popleft()
            if not has_function(graph, function.signature.name):  # The runtime has the user's.
                self._define(function)
        own_feeds, own_results = len(self._signature.feeds), len(self._signature.fetches)
        arguments = {tensor.name: tensor.dtype.as_datatype_enum for tensor in graph.inputs}
        for name in signature.feeds[own_feeds:]:
            arguments[name] = source.nodes[node_name(name)].attr["dtype"].type
        needed = needed_by(source.nodes, signature.roots) - set(map(node_name, arguments))
        nodes = [node for name, node in source.nodes.items() if name in needed]
        name = f"{self._function.definition.signature.name}_npu_{secrets.token_hex(6)}"
        function = source.inlined.library.new_function(
            name, arguments, nodes, signature.fetches, signature.targets
        )
        self._copy_attributes(function, is_unchanged=all(map(self._is_unchanged, nodes)))
        self._define(function)
        called, count = name.encode(), len(signature.fetches)

        def run(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            arguments = request.arguments
            if len(feeds) > own_feeds:
                arguments = (*arguments, *map(tf.constant, feeds[own_feeds:]))
            if request.trace is None:
                results = function_calls.call(called, arguments, count)
            else:
                with function_calls.tracing_into(request.trace):
                    results = function_calls.call(called, arguments, count)
            for index in range(own_results, count):
                results[index] = results[index].numpy()
            return results

        return run

    def close(self) -> None:
        """Do nothing: the runtime's functions are removed when this backend is collected."""

    def share_random_stream(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        """Have a seeded random op run in a function of its own, which all plans call.

        Each function has its own kernels, so a step that is dumped would restart the stream.
        """
        schema = scope.inlined.schema
        seeds = (schema.attr(node, name) for name in ("seed", "seed2"))
        is_seeded = node.op in facts.RANDOM and any(seed and seed.i for seed in seeds)
        if not is_seeded or node.op in facts.DATASETS or node.op in facts.WRITES_STATE:
            return [node]
        input_types, output_types = schema.input_types(node), schema.output_types(node)
        arguments = {f"input_{index}:0": dtype for index, dtype in enumerate(input_types)}
        results = [f"draw:{index}" for index in range(len(output_types))]
        name = f"npu_random_{secrets.token_hex(6)}"
        draw = altered(node, arguments, "draw")
        self._define(scope.inlined.library.new_function(name, arguments, [draw], results, ()))

        def call(*arrays: Any) -> list[Any]:
            tensors = function_calls.call(name.encode(), [*map(tf.constant, arrays)], len(results))
            return [tensor.numpy() for tensor in tensors]

        inputs = [*data_inputs(node), *control_inputs(node)]
        return [self._host_ops.node(node.name, call, inputs, input_types, output_types)]

    def _define(self, function: Any) -> None:
        function_calls.define(function)
        self._defined.append(function.signature.name)

    def _is_unchanged(self, node: tf.NodeDef) -> bool:
        original = self._source.inlined.nodes.get(node.name)
        return original is not None and self._source.inlined.original(node.name).op == node.op

    def _copy_attributes(self, function: Any, *, is_unchanged: bool) -> None:
        original = self._function.definition
        for ours, theirs in zip(
            function.signature.input_arg, original.signature.input_arg, strict=False
        ):
            ours.handle_data.extend(theirs.handle_data)
        for index, attrs in original.arg_attr.items():
            function.arg_attr[index].CopyFrom(attrs)
        # XLA has no kernels for what the passes add.
        left_out = {*_OWN_TO_THE_ORIGINAL, "_input_shapes", *([_MUST_COMPILE] * (not is_unchanged))}
        for key in original.attr.keys() - left_out:
            function.attr[key].CopyFrom(original.attr[key])
