"""The engine's copy of a user's graph: a cache of what the pipeline makes of each node.

Every name gives the tensor that it gives in the user's graph, and exists once. TensorFlow holds one
kernel per stateful name, so all plans of a session share each variable, iterator and random stream.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine.backend import adapter
from npu_bridge.engine.passes.precision import Precision, PrecisionPolicy, Rounder
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.pipeline import Pipeline, Tapper
from npu_bridge.engine.planning.signature import Signature, Step
from npu_bridge.graph.functions import Library
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import abridged, make_placeholder
from npu_bridge.graph.roles import Roles
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.walks import inputs_first

_VARIABLE_COLLECTIONS = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)


class Mirror:
    def __init__(
        self,
        graph: tf.Graph,
        target: str,
        config: tf.ConfigProto,
        *,
        policy: PrecisionPolicy | None = None,
        rounder: Rounder | None = None,
        hccl_timeout: int | None = None,
        own_matmul: bool = False,
        probes: Sequence[Tapper] = (),
        taps: Sequence[Tapper] = (),
    ) -> None:
        self.graph = graph
        #: Held while the mirror grows, and while a plan is made from it.
        self.lock = threading.RLock()
        self.schema = Schema(graph)
        self.backend = adapter.Backend(target, config, self.schema)
        #: The user's nodes, and those of the functions that they call.
        self.inlined = InlinedGraph(Library(self.schema), self.schema)
        self.roles = Roles(self.inlined, self._is_weight)
        self.precision = Precision(policy, self.roles, rounder) if policy else None
        #: The nodes as they run.
        self.nodes: dict[str, tf.NodeDef] = {}
        self._pipeline = Pipeline(
            self._define,
            is_local=not target,
            inlines_calls=_inlines_calls(config.graph_options.rewrite_options),
            precision=self.precision,
            hccl_timeout=hccl_timeout,
            own_matmul=own_matmul,
            probes=probes,
            taps=taps,
        )
        self._op_count = 0
        self._functions: set[str] = set()
        self._seen_functions: set[str] = set()
        self._untrained: set[str] = set()

    def catch_up(self) -> None:
        """Copy and rewrite whatever the user has added since the last call."""
        with self.lock:
            with adapter.unchanging(self.graph):
                ops = self.graph.get_operations()[self._op_count :]
                nodes = inputs_first(abridged(op.node_def) for op in ops)
            if not nodes:
                return
            self._copy_alternatives()
            self._untrained = _untrained_variables(self.graph)
            added = self.inlined.extend(nodes)
            self.roles.extend(added)
            if self.precision:
                self.precision.traits.extend(added)
            self.add(self._pipeline.rewrite(nodes, Scope(self.roles)))
            self._op_count += len(ops)

    def add(self, nodes: Iterable[tf.NodeDef]) -> None:
        """Add those of `nodes` that are not there yet. A name must say all that a node does."""
        with self.lock:
            fresh = inputs_first(node for node in nodes if node.name not in self.nodes)
            self._copy_functions(fresh)
            self.backend.extend(fresh)
            self.nodes.update((node.name, node) for node in fresh)

    def compile(self, signature: Signature) -> Step:
        """A bare step, as a stock session would run it."""
        with self.lock:
            return self.backend.compile(signature)

    def _is_weight(self, variable: tf.NodeDef) -> bool:
        is_floating = tf.as_dtype(variable.attr["dtype"].type).is_floating
        return is_floating and variable.name not in self._untrained

    def _copy_functions(self, callers: Iterable[tf.NodeDef]) -> None:
        """Only those that are called: one that a pass has replaced may hold large constants."""
        library = self.inlined.library
        for name in sorted(library.behind(callers) - self._functions):
            self._copy_function(name)

    def _copy_alternatives(self) -> None:
        """TensorFlow may run a function in place of another that implements the same interface."""
        library = self.inlined.library
        self.backend.define()
        for name in [name for name in library if name not in self._seen_functions]:
            self._seen_functions.add(name)
            if "api_implements" in (function := library.definition(name)).attr:
                self._copy_functions(function.node_def)
                self._copy_function(name)

    def _copy_function(self, name: str) -> None:
        if name not in self._functions:
            self.backend.define(self._runnable(name), self.inlined.library.gradient(name))
            self._functions.add(name)

    def _runnable(self, name: str) -> Any:
        """A function under its own name, for callers that are no part of the model."""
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
            self.backend.define(function)
            self._functions.add(function.signature.name)


def _inlines_calls(rewrites: Any) -> bool:
    return not rewrites.disable_meta_optimizer and rewrites.function_optimization != rewrites.OFF


def _untrained_variables(graph: tf.Graph) -> set[str]:
    """One that no collection describes, as in an imported ``GraphDef``, is not among them."""

    def names(variables: Iterable[Any]) -> set[str]:
        return {variable.name.partition(":")[0] for variable in variables}

    known = (variable for key in _VARIABLE_COLLECTIONS for variable in graph.get_collection(key))
    untrained = names(variable for variable in known if not getattr(variable, "trainable", True))
    return untrained - names(graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES))
