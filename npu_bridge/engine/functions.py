"""Runs each ``tf.function`` that eager code calls on the device, in a session of its own."""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat import function_calls
from npu_bridge.compat.function_calls import Runner, TracedFunction
from npu_bridge.engine.backend.errors import in_users_terms
from npu_bridge.engine.backend.function_backend import FunctionBackend
from npu_bridge.engine.observers import Observer
from npu_bridge.engine.opening import open_session
from npu_bridge.engine.planning.device_graph import CapturedVariable, DeviceGraph, Inputs
from npu_bridge.engine.planning.signature import RunRequest, Signature
from npu_bridge.engine.session import DeviceSession
from npu_bridge.engine.shared import FrontEnd, SharedState
from npu_bridge.options import Options

#: Observers cannot turn these into arrays, so they are no feeds.
_OPAQUE = (tf.resource, tf.variant)


class FunctionSessions:
    """Opens the sessions of one process's functions, which share one `SharedState`."""

    def __init__(self, options: Options, observer: Callable[[], Observer]) -> None:
        self._options, self._observer = options, observer
        self.shared = SharedState()
        #: The analysis of each graph's latest function, which a tape's backward function goes on.
        self._analyses: weakref.WeakValueDictionary[int, DeviceGraph] = (
            weakref.WeakValueDictionary()
        )
        #: By the ``id`` of a variable's handle. Eager variables may share a name.
        self._labels: dict[int, str] = {}
        self._name_counts: Counter[str] = Counter()

    def open_runner(self, function: TracedFunction) -> Runner:
        graph = function.graph
        fed = [index for index, tensor in enumerate(graph.inputs) if tensor.dtype not in _OPAQUE]
        signature = Signature(
            tuple(graph.inputs[index].name for index in fed),
            tuple(tensor.name for tensor in function.outputs),
            tuple(op.name for op in graph.control_outputs),
        )
        backend = FunctionBackend(function, signature)
        passes = {"random streams": backend.share_random_stream}
        front_end = FrontEnd(self._declare, backend.attach, self.shared, passes)
        observers = [self._observer()]
        session = open_session(graph, self._options, front_end=front_end, observers=observers)
        assert session is not None
        self._analyses[id(graph)] = session.device_graph
        return _FunctionRunner(session, signature, fed)

    def _declare(self, graph: Any) -> Inputs:
        """Tell the variables among a function's inputs, and what a backward function has saved."""
        variables = function_calls.variables_by_handle(graph)
        outer = {inner.name: outer for outer, inner in graph.captures}
        untrained, captured, saved = set(), {}, {}
        for tensor in graph.inputs:
            name, source = tensor.op.name, outer.get(tensor.name)
            if spec := function_calls.variable_spec(tensor):
                variable = variables.get(id(source))
                captured[name] = CapturedVariable(spec, self._label(variable, source, name))
                if variable is not None and not variable.trainable:
                    untrained.add(name)
            elif source is not None and tf.compat.v2.is_symbolic_tensor(source):
                forward = self._analyses.get(id(source.graph))
                if forward is not None and source.name in forward.roles:
                    saved[name] = forward, source.name
        scalars = (t.op.name for t in graph.inputs if t.name not in outer and t.shape.rank == 0)
        return Inputs(untrained, captured, saved, set(scalars) if saved else set())

    def _label(self, variable: Any, handle: Any, placeholder: str) -> str:
        """Name a variable for the memory account, which is charged for it while it lives."""
        if handle is None or tf.compat.v2.is_symbolic_tensor(handle):
            return placeholder  # An argument, which may be another variable in each call.
        if id(handle) not in self._labels:
            name = getattr(variable, "name", placeholder).partition(":")[0]
            self._name_counts[name] += 1
            count = self._name_counts[name]
            self._labels[id(handle)] = name if count == 1 else f"{name} ({count})"
            weakref.finalize(handle, self._free, id(handle)).atexit = False
        return self._labels[id(handle)]

    def _free(self, handle_id: int) -> None:
        self.shared.memory.freed_variables.append(self._labels.pop(handle_id))


class _FunctionRunner:
    def __init__(self, session: DeviceSession, signature: Signature, fed: list[int]) -> None:
        self._session, self._signature, self._fed = session, signature, fed
        self._plan: Callable[..., list[Any]] | None = None
        weakref.finalize(self, session.close).atexit = False

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        request = RunRequest(arguments=arguments)
        if self._plan is not None:
            return self._plan((), request)
        session = self._session
        results = session.run(self._signature, [arguments[i] for i in self._fed], request)
        if session.hook is None and not session.options.is_observed:  # Nothing reads the feeds.
            self._plan = functools.partial(in_users_terms, session.prepare(self._signature))
        return results
