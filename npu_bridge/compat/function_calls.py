"""The eager runtime's private interfaces to intercept, define, call and trace functions."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context, record
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.ops import handle_data_util
from tensorflow.python.profiler.internal import _pywrap_profiler
from tensorflow.tsl.profiler.protobuf import trace_events_pb2

#: Takes the flat arguments of a function, and gives its flat results.
Runner = Callable[[Sequence[Any]], Sequence[Any]]
_profiling = threading.Lock()


class TracedFunction(NamedTuple):
    graph: Any
    definition: Any
    #: A tape appends more outputs to the graph later.
    outputs: list[tf.Tensor]


def intercept(open_runner: Callable[[TracedFunction], Runner]) -> None:
    """Send each eager call of a traced function to a runner, which lives as long as the function.

    Every outermost call passes here, also a tape's forward and backward functions. Those of
    datasets, of exports and of other functions do not.
    """
    stock = atomic_function.AtomicFunction.call_flat

    def call_flat(function: Any, *arguments: Any) -> Any:
        if not function._bound_context.executing_eagerly():
            return stock(function, *arguments)
        if (found := vars(function).get("_npu_runner")) is None:
            types = function.function_type.flat_outputs
            graph, definition = function.graph, function.cached_definition
            runner = open_runner(TracedFunction(graph, definition, graph.outputs[: len(types)]))
            handles = {i: t.dtype._handle_data for i, t in enumerate(types) if t.dtype._handle_data}
            found = vars(function).setdefault("_npu_runner", (runner, handles, len(graph.inputs)))
        runner, handles, count = found
        if len(arguments) != count:
            return stock(function, *arguments)  # For its error.
        with atomic_function.InterpolateRuntimeError(function), record.stop_recording():
            results = runner(arguments)
        for index, handle in handles.items():
            handle_data_util.set_handle_data(results[index], handle.shape_inference)
        return results or None

    atomic_function.AtomicFunction.call_flat = call_flat


def define(function: Any) -> None:
    """Add a ``FunctionDef`` to the runtime, which counts how often each name has been added."""
    context.context().add_function_def(function)


def remove(names: Sequence[str]) -> None:
    for name in names:
        context.context().remove_function(name)


def call(name: bytes, arguments: Sequence[Any], result_count: int) -> list[Any]:
    return context.context().call_function(name, list(arguments), result_count) or []


def variable_spec(placeholder: tf.Tensor) -> tf.TensorSpec | None:
    """Give the shape and type of the variable whose handle `placeholder` takes, if it takes one."""
    data = handle_data_util.get_resource_handle_data(placeholder)
    if placeholder.dtype != tf.resource or len(data.shape_and_type) != 1:
        return None
    (held,) = data.shape_and_type
    return tf.TensorSpec(tf.TensorShape(held.shape), tf.as_dtype(held.dtype))


def variables_by_handle(graph: Any) -> dict[int, tf.Variable]:
    """Map the ``id`` of each handle that `graph` reads to its variable, or a strategy's replica."""
    replicas = (each for v in graph.variables for each in getattr(v, "_values", [v]))
    return {id(getattr(variable, "_handle", None)): variable for variable in replicas}


@contextlib.contextmanager
def tracing_into(trace: tf.RunMetadata) -> Iterator[None]:
    """Record the ops that run meanwhile, in the form that a session gives.

    There is one profiler in a process, so nothing is recorded while the script uses it.
    """
    profiler = _pywrap_profiler.ProfilerSession()
    with _profiling:
        started = time.time_ns()
        try:
            profiler.start("", {"host_tracer_level": 2, "python_tracer_level": 0})
        except tf.errors.OpError:
            yield
            return
        try:
            yield
        finally:
            events = trace_events_pb2.Trace.FromString(profiler.stop()).trace_events
    stats = trace.step_stats.dev_stats.add()
    for event in events:
        node, _, op = event.args.get("long_name", "").rpartition(":")
        if node and op == event.name:
            stats.node_stats.add(
                node_name=node,
                timeline_label=f"{node} = {op}()",
                all_start_nanos=started + event.timestamp_ps // 1000,
                all_end_rel_nanos=event.duration_ps // 1000,
            )
