"""The engine's copy of a user's graph: its analyses, and each node as the pipeline rewrites it.

Every name gives the tensor that it gives in the user's graph, and exists once. It runs nothing: a
backend reads it.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import unchanging
from npu_bridge.engine.passes.precision import Precision, default_rounder
from npu_bridge.engine.passes.precision.analysis import TensorPrecision
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.pipeline import PassSettings, Pipeline
from npu_bridge.graph.functions import Library
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import abridged, make_node, make_placeholder
from npu_bridge.graph.roles import Role, Roles
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.walks import inputs_first


class CapturedVariable(NamedTuple):
    spec: tf.TensorSpec
    #: The same in every function that takes the variable.
    name: str


class Inputs(NamedTuple):
    """What a front end knows of a graph's variables and placeholders, by their nodes' names."""

    #: The variables that are no weights, such as counters and moving averages.
    untrained: Set[str]
    #: The placeholders that take a variable's handle, as a function's captures do.
    variables: Mapping[str, CapturedVariable] = {}
    #: In a backward function: those that take a tensor of the forward one, and a loss's gradient.
    saved: Mapping[str, tuple[DeviceGraph, str]] = {}
    loss_gradients: Set[str] = frozenset()


class DeviceGraph:
    def __init__(
        self, graph: tf.Graph, settings: PassSettings, declare: Callable[[tf.Graph], Inputs]
    ) -> None:
        """Follow `graph`. Each time it has grown, `declare` is asked about its inputs."""
        self.graph = graph
        #: Held while it grows, and while a plan is made from it.
        self.lock = threading.RLock()
        self.schema = Schema(graph)
        #: The user's nodes, and those of the functions that they call.
        self.inlined = InlinedGraph(Library(self.schema), self.schema)
        self.roles = Roles(self.inlined, self._is_weight)
        policy = settings.policy
        self.precision: Precision | None = None
        if policy:
            self.precision = Precision(policy, self.roles, settings.rounder or default_rounder())
        #: The nodes as they run. Inputs come before their users, but for the back edges of loops.
        self.nodes: dict[str, tf.NodeDef] = {}
        #: The functions that those call and their gradients' names, until a backend takes them.
        self.new_functions: deque[tuple[Any, str | None]] = deque()
        self._pipeline = Pipeline(settings, self.precision, self._define)
        self._declare = declare
        self._inputs = Inputs(set())
        self._op_count = 0
        self._functions: set[str] = set()
        self._seen_functions: set[str] = set()

    def catch_up(self) -> None:
        """Copy and rewrite whatever the user has added since the last call."""
        with self.lock:
            with unchanging(self.graph):
                ops = self.graph.get_operations()[self._op_count :]
                nodes = inputs_first(abridged(op.node_def) for op in ops)
            if not nodes:
                return
            self._copy_alternatives()
            self._inputs = self._declare(self.graph)
            nodes = list(map(self._with_captured_variable, nodes))
            self._continue_forward_function()
            added = self.inlined.extend(nodes)
            self.roles.extend(added)
            if self.precision:
                self.precision.analysis.extend(added)
            self.add(self._pipeline.rewrite(nodes, Scope(self.roles)))
            self._op_count += len(ops)

    def add(self, nodes: Iterable[tf.NodeDef]) -> None:
        """Add those of `nodes` that are not there yet. Two nodes of one name must be equal."""
        with self.lock:
            fresh = inputs_first(node for node in nodes if node.name not in self.nodes)
            self._copy_functions(fresh)
            self.nodes.update((node.name, node) for node in fresh)

    def _with_captured_variable(self, node: tf.NodeDef) -> tf.NodeDef:
        """Turn a placeholder for a handle into a variable's node, which all analyses know."""
        if node.name not in self._inputs.variables:
            return node
        spec, name = self._inputs.variables[node.name]
        shape = tf.AttrValue(shape=spec.shape.as_proto())
        return make_node(node.name, "VarHandleOp", dtype=spec.dtype, shape=shape, shared_name=name)

    def _continue_forward_function(self) -> None:
        """Start the analyses where they would be if both passes were in one graph."""
        self.roles.given |= dict.fromkeys(self._inputs.loss_gradients, Role.VARIES | Role.GRADIENT)
        for name, (forward, tensor) in self._inputs.saved.items():
            self.roles.given[name] = forward.roles[tensor]
            if self.precision and forward.precision:
                known = forward.precision.analysis[tensor]
                self.precision.analysis.given[name] = TensorPrecision(known.width, mask=known.mask)

    def _is_weight(self, variable: tf.NodeDef) -> bool:
        is_floating = tf.as_dtype(variable.attr["dtype"].type).is_floating
        return is_floating and variable.name not in self._inputs.untrained

    def _copy_functions(self, callers: Iterable[tf.NodeDef]) -> None:
        """Copy only the functions that are called: a replaced one may hold large constants."""
        for name in sorted(self.inlined.library.behind(callers) - self._functions):
            self._copy_function(name)

    def _copy_alternatives(self) -> None:
        """Copy the functions that TensorFlow may run in place of one with the same interface."""
        library = self.inlined.library
        for name in [name for name in library if name not in self._seen_functions]:
            self._seen_functions.add(name)
            if "api_implements" in (function := library.definition(name)).attr:
                self._copy_functions(function.node_def)
                self._copy_function(name)

    def _copy_function(self, name: str) -> None:
        if name not in self._functions:
            self.new_functions.append((self._runnable(name), self.inlined.library.gradient(name)))
            self._functions.add(name)

    def _runnable(self, name: str) -> Any:
        """Give a function with only the rewrites that it needs to run, as for an input pipeline."""
        library = self.inlined.library
        function = library.definition(name)
        if self._pipeline.runs_as_it_is(function.node_def):
            return function
        body, inlined = library.body(name), InlinedGraph(library, self.schema)
        arguments = [make_placeholder(name, dtype) for name, dtype in body.arguments.items()]
        roles = Roles(inlined, self._is_weight)
        roles.extend(inlined.extend([*arguments, *body.nodes]))
        nodes = self._pipeline.make_runnable(body.nodes, Scope(roles, is_function=True))
        return library.redefined(body, nodes, {}, ())

    def _define(self, function: Any) -> None:
        if function.signature.name not in self._functions:
            self._copy_functions(function.node_def)
            self.new_functions.append((function, None))
            self._functions.add(function.signature.name)


def variables_in_collections(graph: tf.Graph) -> Inputs:
    """Declare a TensorFlow 1 graph's variables. One that no collection has counts as a weight."""

    def names(variables: Iterable[Any]) -> set[str]:
        return {variable.name.partition(":")[0] for variable in variables}

    keys = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES
    known = (variable for key in keys for variable in graph.get_collection(key))
    untrained = names(variable for variable in known if not getattr(variable, "trainable", True))
    return Inputs(untrained - names(graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)))
