"""The engine's only contact with TensorFlow's private session and graph interfaces.

`SessionBackend` is below the engine: a graph and a session that exist only in C++.
`intercept_sessions` is above it: it sends the work of users' sessions to a `Delegate`. Both replace
the same few calls, so all that a session does around them is still TensorFlow's own code.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import c_api_util

from npu_bridge.engine.backend.plain_calls import PlainCalls
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import RunRequest, Signature, Step
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import OWN_MARK, is_abridged, make_node, split_input, tensor_name

_DELEGATE = "_npu_delegate"
#: To infer a call's shapes, a graph keeps one more copy of the function and its constants.
_NO_INFERENCE = "_disable_call_shape_inference"


class _BackendSession(BaseSession):
    """A session that is never intercepted."""


class SessionBackend:
    """Runs plans in a session, on a copy of the nodes without Python's slow ``Operation``s."""

    def __init__(self, source: DeviceGraph, target: str, config: tf.ConfigProto) -> None:
        self._source, self._schema = source, source.schema
        self._graph = tf.Graph()
        self._session = _BackendSession(target, self._graph, config)
        self._node_count = 0
        self._c_ops: dict[str, Any] = {}
        self._back_edges: list[tuple[str, str, int]] = []

    def _catch_up(self) -> None:
        """Take the functions and nodes that the source has gained."""
        source = self._source
        if len(source.nodes) > self._node_count:
            self._define()
            while source.new_functions:
                self._define(*source.new_functions[0])
                source.new_functions.popleft()
            self._extend(itertools.islice(source.nodes.values(), self._node_count, None))
            self._node_count = len(source.nodes)
        self._session._extend_graph()

    def _define(self, function: Any = None, gradient: str | None = None) -> None:
        """Add a function. The graph also takes on the version of the user's."""
        graph_def = tf.GraphDef(versions=self._schema.graph.graph_def_versions)
        if function is not None:
            graph_def.library.function.append(function)
        if gradient is not None:
            name = function.signature.name
            graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
        options = c_api_util.ScopedTFImportGraphDefOptions()
        with (
            c_api_util.tf_buffer(graph_def.SerializeToString()) as serialized,
            self._graph._c_graph.get() as c_graph,
        ):
            c_api_util.ScopedTFImportGraphDefResults(
                c_api.TF_GraphImportGraphDefWithResults(c_graph, serialized, options.options)
            )

    def _extend(self, nodes: Iterable[tf.NodeDef]) -> None:
        """Add nodes, inputs first, one at a time: a ``GraphDef`` of them all could pass 2 GB."""
        with self._graph._c_graph.get() as c_graph:
            for node in nodes:
                if node.name not in self._c_ops:
                    self._create(c_graph, node)
            while self._back_edges:
                source, merge, position = self._back_edges.pop()
                sink = c_api.TF_Input()
                sink.oper, sink.index = self._c_ops[merge], position
                c_api.UpdateEdge(c_graph, self._output(source), sink)

    def compile(self, signature: Signature) -> Step:
        """Make the step of `signature`. TensorFlow optimizes it when it first runs."""
        self._catch_up()
        if signature.callable_options is not None:
            return self._callable(signature)
        if signature.is_repeated:
            return self._callable_like_run(signature)
        session = self._session
        fed, fetched, targets = self._resolved(signature)

        def run(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            if request.trace is not None:
                return _traced(run, feeds, request)
            options = c_api.TF_NewBufferFromString(request.options) if request.options else None
            try:
                values = dict(zip(fed, feeds, strict=True))
                return session._call_tf_sessionrun(
                    options, values, fetched, targets, request.metadata
                )
            finally:
                if options is not None:
                    c_api.TF_DeleteBuffer(options)

        return run

    def start_partial_run(self, signature: Signature) -> str:
        self._catch_up()
        return c_api.TF_SessionPRunSetup_wrapper(self._session._session, *self._resolved(signature))

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]:
        values = {self._output(name): value for name, value in feeds.items()}
        return self._session._call_tf_sessionprun(handle, values, list(map(self._output, fetches)))

    def close(self) -> None:
        self._session.close()

    def _callable(self, signature: Signature) -> Step:
        @functools.lru_cache(maxsize=4)  # A callable's options are fixed when it is made.
        def made_for(run_options: bytes) -> Any:
            options = config_pb2.CallableOptions.FromString(signature.callable_options)
            options.run_options.ParseFromString(run_options)
            options.feed.extend(signature.feeds)
            options.fetch.extend(signature.fetches)
            options.target.extend(signature.targets)
            for source, sink in signature.connections:
                options.tensor_connection.add(from_tensor=source, to_tensor=sink)
            return BaseSession._Callable(self._session, options)

        def call(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            if request.trace is not None:
                return _traced(call, feeds, request)
            made = made_for(request.options)
            session = self._session._session
            return c_api.TF_SessionRunCallable(session, made._handle, feeds, request.metadata)

        return call

    def _callable_like_run(self, signature: Signature) -> Step:
        """Make a callable, which starts sooner than a run, behave as a run does.

        For a fetch from a branch that is not taken, a run raises and a callable gives an empty
        float32 array. So each fetch needs a witness of another type.
        """
        count, ranks, witnesses = len(signature.fetches), list[tf.NodeDef](), []
        for position, fetch in enumerate(signature.fetches):
            dtype = tf.as_dtype(c_api.TF_OperationOutputType(self._output(fetch))).base_dtype
            witnesses.append(count + len(ranks) if dtype == tf.float32 else position)
            if dtype == tf.float32:
                name = fetch.replace(":", f"{OWN_MARK}rank_")
                ranks.append(make_node(name, "Rank", [fetch], T=dtype))
        self._extend(ranks)
        self._session._extend_graph()
        signature = signature.plus(fetches=[f"{rank.name}:0" for rank in ranks])
        call = self._callable(signature._replace(callable_options=b""))

        def run(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            values = call(feeds, request)
            for position, witness in enumerate(witnesses):
                if isinstance(value := values[witness], np.ndarray) and value.dtype.char == "f":
                    message = f"Retval[{position}] does not have value"
                    raise tf.errors.InvalidArgumentError(None, None, message)
            return values[:count]

        return run

    def _create(self, c_graph: Any, node: tf.NodeDef) -> None:
        inputs, waits, back_edges = [], [], []
        for position, source in enumerate(node.input):
            name, index = split_input(source)
            if index is None:
                waits.append(self._c_ops[name])
            elif name in self._c_ops:
                inputs.append(c_api_util.tf_output(self._c_ops[name], index))
            else:
                inputs.append(self._open_end(c_graph, node))
                back_edges.append((source, node.name, position))

        description = c_api.TF_NewOperation(c_graph, node.op, node.name)
        if node.device:
            c_api.TF_SetDevice(description, node.device)
        remaining = iter(inputs)
        for count in self._schema.input_lists(node):
            if count is None:
                c_api.TF_AddInput(description, next(remaining))
            else:
                c_api.TF_AddInputList(description, list(itertools.islice(remaining, count)))
        for wait in waits:
            c_api.TF_AddControlInput(description, wait)
        for key, value in self._attrs(node):
            c_api.TF_SetAttrValueProto(description, key, value)
        self._c_ops[node.name] = c_api.TF_FinishOperation(description)
        self._back_edges += back_edges

    def _attrs(self, node: tf.NodeDef) -> Iterator[tuple[str, bytes]]:
        for key, value in node.attr.items():
            if key == "value" and is_abridged(node):
                original = self._schema.graph.get_operation_by_name(node.name)
                with c_api_util.tf_buffer() as buffer:
                    c_api.TF_OperationGetAttrValueProto(original._c_op, key, buffer)
                    whole = c_api.TF_GetBuffer(buffer)
                yield key, whole
            else:
                yield key, value.SerializeToString()
        if node.op in facts.PLAIN_CALLS and _NO_INFERENCE not in node.attr:
            yield _NO_INFERENCE, tf.AttrValue(b=True).SerializeToString()

    def _open_end(self, c_graph: Any, merge: tf.NodeDef) -> Any:
        """Give a tensor of unknown shape that takes the place of a back edge until that exists."""
        op = "VariableV2" if merge.op in facts.TAKES_REFERENCE else "Placeholder"
        dtype, shape = merge.attr["T"], tf.AttrValue(shape=tf.TensorShape(None).as_proto())
        name = f"npu{OWN_MARK}open_{op}_{dtype.type}"
        if name not in self._c_ops:
            self._create(c_graph, make_node(name, op, dtype=dtype, shape=shape))
        return self._output(name)

    def _resolved(self, signature: Signature) -> tuple[list[Any], list[Any], list[Any]]:
        return (
            list(map(self._output, signature.feeds)),
            list(map(self._output, signature.fetches)),
            [self._c_ops[name] for name in signature.targets],
        )

    def _output(self, tensor: str) -> Any:
        name, index = split_input(tensor)
        return c_api_util.tf_output(self._c_ops[name], index)


@contextmanager
def _filling(run_metadata: tf.RunMetadata | None) -> Iterator[Any]:
    """Give the C buffer that a step writes to, and copy it out afterwards."""
    if run_metadata is None:
        yield None
        return
    with c_api_util.tf_buffer() as buffer:
        yield buffer
        run_metadata.ParseFromString(c_api.TF_GetBuffer(buffer))


def _traced(step: Step, feeds: Sequence[Any], request: RunRequest) -> list[Any]:
    """Run a step and fill the request's trace. The script gets only metadata that it asks for."""
    options = tf.RunOptions.FromString(request.options)
    script_asks = options.trace_level or options.output_partition_graphs
    options.trace_level = options.trace_level or tf.RunOptions.SOFTWARE_TRACE
    if not script_asks or request.metadata is None:
        with _filling(request.trace) as buffer:
            return step(feeds, RunRequest(options.SerializeToString(), buffer))
    values = step(feeds, RunRequest(options.SerializeToString(), request.metadata))
    request.trace.ParseFromString(c_api.TF_GetBuffer(request.metadata))
    return values


class Delegate(Protocol):
    """Does the work of a user's session. Tensors and ops are given by name."""

    def run(self, signature: Signature, feeds: Sequence[Any], request: RunRequest) -> list[Any]: ...

    def prepare(self, signature: Signature) -> object: ...

    def start_partial_run(self, signature: Signature) -> str: ...

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]: ...

    def close(self) -> None: ...


def delegate_of(session: Any) -> Delegate | None:
    while not isinstance(session, BaseSession) and hasattr(session, "_sess"):
        session = session._sess  # A MonitoredSession or one of its wrappers.
    return getattr(session, _DELEGATE, None)


def _tensor_names(outputs: Iterable[Any]) -> tuple[str, ...]:
    return tuple([f"{c_api.TF_OperationName(output.oper)}:{output.index}" for output in outputs])


def _signature(feeds: Iterable[Any], fetches: list[Any], targets: list[Any]) -> Signature:
    names = tuple(map(c_api.TF_OperationName, targets))
    return Signature(_tensor_names(feeds), _tensor_names(fetches), names)


def _extend_graph(session: BaseSession, delegate: Delegate) -> None:
    """Do nothing: the user's session runs nothing, so it needs no copy of the graph."""


def _request(options: Any, metadata: Any) -> RunRequest:
    return RunRequest(c_api.TF_GetBuffer(options) if options else b"", metadata)


def _run(
    session: BaseSession,
    delegate: Delegate,
    handle: str | None,
    fetches: Any,
    feed_dict: Any,
    options: Any,
    metadata: Any,
) -> Any:
    is_plain = handle is None and not session._closed
    if not (call := is_plain and session._npu_plain_calls.translate(fetches, feed_dict)):
        return _stock["_run"](session, handle, fetches, feed_dict, options, metadata)
    request = _request(options, metadata)
    return call.pack(session._do_call(delegate.run, call.signature, call.arrays, request))


def _run_resolved(
    session: BaseSession,
    delegate: Delegate,
    options: Any,
    feeds: dict[Any, Any],
    fetches: list[Any],
    targets: list[Any],
    metadata: Any,
) -> list[Any]:
    request = _request(options, metadata)
    return delegate.run(_signature(feeds, fetches, targets), tuple(feeds.values()), request)


def _partial_run(
    session: BaseSession, delegate: Delegate, handle: str, feeds: dict[Any, Any], fetches: list[Any]
) -> list[Any]:
    named_feeds = dict(zip(_tensor_names(feeds), feeds.values(), strict=True))
    return delegate.continue_partial_run(handle, named_feeds, _tensor_names(fetches))


class _SettingUp:
    """Stands in for a session in ``partial_run_setup``, to take the arguments once it has them."""

    def __init__(self, session: BaseSession, delegate: Delegate) -> None:
        self._users, self._delegate = session, delegate

    def __getattr__(self, name: str) -> Any:
        return getattr(self._users, name)

    def _do_call(self, stock_setup: Any, c_session: Any, *elements: Any) -> str:
        return self._users._do_call(self._delegate.start_partial_run, _signature(*elements))


def _partial_run_setup(session: BaseSession, delegate: Delegate, *args: Any, **kwargs: Any) -> str:
    return _stock["partial_run_setup"](_SettingUp(session, delegate), *args, **kwargs)


def _make_callable_from_options(
    session: BaseSession, delegate: Delegate, callable_options: config_pb2.CallableOptions
) -> Callable[..., list[Any]]:
    """Make a callable, as Keras does for its steps."""
    asked, rest = callable_options, config_pb2.CallableOptions()
    rest.CopyFrom(asked)
    for field in ("feed", "fetch", "target", "tensor_connection", "run_options"):
        rest.ClearField(field)
    links = ((link.from_tensor, link.to_tensor) for link in asked.tensor_connection)
    signature = Signature(
        tuple(map(tensor_name, asked.feed)),
        tuple(map(tensor_name, asked.fetch)),
        tuple(target.partition(":")[0] for target in asked.target),
        tuple((tensor_name(source), tensor_name(sink)) for source, sink in links),
        rest.SerializeToString(),
    )
    run_options = asked.run_options.SerializeToString()
    delegate.prepare(signature)

    def call(*feeds: Any, run_metadata: tf.RunMetadata | None = None) -> list[Any]:
        with _filling(run_metadata) as metadata:
            return session._do_call(
                delegate.run, signature, feeds, RunRequest(run_options, metadata)
            )

    return call


def _close(session: BaseSession, delegate: Delegate) -> None:
    _stock["close"](session)
    delegate.close()


_REDIRECTED: dict[str, Callable[..., Any]] = {
    "_extend_graph": _extend_graph,
    "_run": _run,
    "_call_tf_sessionrun": _run_resolved,
    "_call_tf_sessionprun": _partial_run,
    "partial_run_setup": _partial_run_setup,
    "_make_callable_from_options": _make_callable_from_options,
    "close": _close,
}
_stock = {name: getattr(BaseSession, name) for name in ("__init__", *_REDIRECTED)}
_stock_prepare_session = tf.train.SessionManager.prepare_session
_preparing = threading.local()


def _redirect(name: str) -> None:
    stock, ours = _stock[name], _REDIRECTED[name]

    @functools.wraps(stock)
    def method(session: BaseSession, *args: Any, **kwargs: Any) -> Any:
        delegate = getattr(session, _DELEGATE, None)
        if delegate is None:
            return stock(session, *args, **kwargs)
        return ours(session, delegate, *args, **kwargs)

    setattr(BaseSession, name, method)


@functools.wraps(_stock_prepare_session)
def _prepare_session(manager: Any, *args: Any, **kwargs: Any) -> Any:
    """Close a session that fails to restore, which TensorFlow abandons with its device memory."""
    opened = _preparing.sessions = []
    try:
        return _stock_prepare_session(manager, *args, **kwargs)
    except BaseException:
        for session in opened[:1]:
            session.close()
        raise
    finally:
        _preparing.sessions = None


def intercept_sessions(
    opener: Callable[..., Delegate | None], configure: Callable[[Any], Any]
) -> None:
    """Pass the config of every later session through `configure`, and offer it to `opener`.

    If that gives None, the session is left to TensorFlow. The methods are replaced on the base
    class, since scripts and TensorFlow have bound ``Session`` under many names by now.
    """

    @functools.wraps(_stock["__init__"])
    def initialize(
        session: BaseSession, target: str = "", graph: Any = None, config: Any = None
    ) -> None:
        if isinstance(session, _BackendSession):
            _stock["__init__"](session, target, graph, config)
            return
        _stock["__init__"](session, target, graph, configure(config))
        session._npu_plain_calls = PlainCalls(session.graph)
        setattr(session, _DELEGATE, opener(session.graph, config=session._config, target=target))
        if getattr(_preparing, "sessions", None) is not None:
            _preparing.sessions.append(session)

    BaseSession.__init__ = initialize
    for name in _REDIRECTED:
        _redirect(name)
    tf.train.SessionManager.prepare_session = _prepare_session
