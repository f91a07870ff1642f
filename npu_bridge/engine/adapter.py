"""The engine's only contact with TensorFlow's private session and graph interfaces.

`Backend` is below the engine: a graph and a session that exist only in C++. `intercept_sessions`
is above it: it sends the work of users' sessions to a `Delegate`.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import BaseSession, _FetchHandler
from tensorflow.python.framework import c_api_util
from tensorflow.python.grappler import tf_optimizer

from npu_bridge.engine.nodes import split_input
from npu_bridge.engine.signature import Signature

_DELEGATE = "_npu_delegate"


class Executable:
    """One signature, optimized and ready to run."""

    def __init__(self, session: BaseSession, signature: Signature) -> None:
        request = config_pb2.CallableOptions(
            feed=signature.feeds, fetch=signature.fetches, target=signature.targets
        )
        request.run_options.ParseFromString(signature.run_options)
        for source, sink in signature.connections:
            request.tensor_connection.add(from_tensor=source, to_tensor=sink)
        owner = BaseSession._Callable(session, request)  # Releases the handle.
        #: Takes the feeds and a C buffer for ``RunMetadata``, or None. No Python frame between.
        self.call: Callable[[Sequence[Any], Any], list[Any]] = functools.partial(
            c_api.TF_SessionRunCallable, session._session, owner._handle
        )
        self.call.owner = owner  # type: ignore[attr-defined]

    def __call__(self, feeds: Sequence[Any] = (), metadata: Any = None) -> list[Any]:
        return self.call(feeds, metadata)


class _BackendSession(BaseSession):
    """Never intercepted."""


class Backend:
    """A growing graph and its session. It has no Python ``Operation``s, which are slow to make."""

    def __init__(self, target: str, config: tf.ConfigProto) -> None:
        self.is_local = not target
        self._graph = tf.Graph()
        self._session = _BackendSession(target, self._graph, config)
        self._c_ops: dict[str, Any] = {}

    def extend(self, graph_def: tf.GraphDef) -> None:
        """Add nodes, under their own names. They may take inputs from earlier ones."""
        scoped = c_api_util.ScopedTFImportGraphDefOptions()
        options = scoped.options
        c_api.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, False)
        for node in graph_def.node:
            c_api.TF_ImportGraphDefOptionsAddReturnOperation(options, node.name)
        for source in {source for node in graph_def.node for source in node.input}:
            name, index = split_input(source)
            if name not in self._c_ops:
                continue
            if index is None:
                c_api.TF_ImportGraphDefOptionsRemapControlDependency(
                    options, name, self._c_ops[name]
                )
            else:
                c_api.TF_ImportGraphDefOptionsAddInputMapping(
                    options, name, index, self._output(source)
                )
        with (
            c_api_util.tf_buffer(graph_def.SerializeToString()) as serialized,
            self._graph._mutation_lock(),
            self._graph._c_graph.get() as c_graph,
        ):
            results = c_api_util.ScopedTFImportGraphDefResults(
                c_api.TF_GraphImportGraphDefWithResults(c_graph, serialized, options)
            )
        c_ops = c_api.TF_ImportGraphDefResultsReturnOperations(results.results)
        self._c_ops.update(zip((node.name for node in graph_def.node), c_ops, strict=True))

    def compile(self, signature: Signature) -> Executable:
        self._session._extend_graph()
        return Executable(self._session, signature)

    def start_partial_run(self, signature: Signature) -> str:
        self._session._extend_graph()
        return c_api.TF_SessionPRunSetup_wrapper(
            self._session._session,
            [self._output(name) for name in signature.feeds],
            [self._output(name) for name in signature.fetches],
            [self._c_ops[name] for name in signature.targets],
        )

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]:
        return self._session._call_tf_sessionprun(
            handle,
            {self._output(name): value for name, value in feeds.items()},
            [self._output(name) for name in fetches],
        )

    def close(self) -> None:
        self._session.close()

    def _output(self, tensor_name: str) -> Any:
        name, index = split_input(tensor_name)
        return c_api_util.tf_output(self._c_ops[name], index)


def function_defs(graph: tf.Graph) -> dict[str, Callable[[], Any]]:
    """For each function of `graph`, what gives its ``FunctionDef``."""
    return {
        name: functools.partial(getattr, function, "cached_definition")
        for name, function in list(graph._functions.items())
    }


def inline_calls(graph_def: tf.GraphDef, kept: Sequence[str]) -> tf.GraphDef:
    """Put the bodies of functions in place of their calls. The nodes `kept` keep their names."""
    meta = tf.MetaGraphDef(graph_def=graph_def)
    meta.collection_def["train_op"].node_list.value.extend(kept)
    config = tf.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.min_graph_nodes = -1
    rewrites.function_optimization = rewrites.AGGRESSIVE
    rewrites.optimizers.extend(["function", "dependency"])
    return tf_optimizer.OptimizeGraph(config, meta)


def unchanging(graph: tf.Graph) -> Any:
    """A context in which no other thread is halfway through adding an op to `graph`."""
    return graph._session_run_lock()


@contextmanager
def filling(run_metadata: tf.RunMetadata | None) -> Iterator[Any]:
    """Give the C buffer that an `Executable` writes to, and copy it out afterwards."""
    if run_metadata is None:
        yield None
        return
    with c_api_util.tf_buffer() as buffer:
        yield buffer
        read_metadata(buffer, run_metadata)


def read_metadata(buffer: Any, into: tf.RunMetadata) -> None:
    into.ParseFromString(c_api.TF_GetBuffer(buffer))


class Delegate(Protocol):
    """Does the work of a user's session. Tensors and ops are given by name."""

    def run(self, signature: Signature, feeds: Sequence[Any], metadata: Any) -> list[Any]: ...

    def start_partial_run(self, signature: Signature) -> str: ...

    def continue_partial_run(
        self, handle: str, feeds: Mapping[str, Any], fetches: Sequence[str]
    ) -> list[Any]: ...

    def close(self) -> None: ...


#: Takes a new session's target, graph and config. None leaves the session to TensorFlow.
Opener = Callable[[str, tf.Graph, tf.ConfigProto], Delegate | None]


def delegate_of(session: Any) -> Delegate | None:
    while not isinstance(session, BaseSession) and hasattr(session, "_sess"):
        session = session._sess  # A MonitoredSession or one of its wrappers.
    return getattr(session, _DELEGATE, None)


def _names(elements: Any) -> tuple[str, ...]:
    return tuple([element.name for element in elements])


def _do_run(
    session: BaseSession,
    delegate: Delegate,
    handle: str | None,
    targets: list[tf.Operation],
    fetches: list[tf.Tensor],
    feeds: dict[Any, Any],
    options: Any,
    metadata: Any,
) -> list[Any]:
    fed = tuple([reference.deref().name for reference in feeds])
    values = tuple(feeds.values())
    if handle is None:
        run_options = c_api.TF_GetBuffer(options) if options else b""
        signature = Signature(fed, _names(fetches), _names(targets), run_options)
        return session._do_call(delegate.run, signature, values, metadata)
    if targets:
        raise RuntimeError(f"partial_run() cannot run ops, but received {_names(targets)}.")
    named_feeds = dict(zip(fed, values, strict=True))
    return session._do_call(delegate.continue_partial_run, handle, named_feeds, _names(fetches))


def _partial_run_setup(
    session: BaseSession, delegate: Delegate, fetches: Any, feeds: Any = None
) -> str:
    wanted = _FetchHandler(session.graph, fetches, {})
    fed = _FetchHandler(session.graph, [] if feeds is None else feeds, {})
    signature = Signature(_names(fed.fetches()), _names(wanted.fetches()), _names(wanted.targets()))
    return session._do_call(delegate.start_partial_run, signature)


def _make_callable(
    session: BaseSession,
    delegate: Delegate,
    fetches: Any,
    feed_list: Any = None,
    accept_options: bool = False,
) -> Callable[..., Any]:
    if feed_list is not None:  # TensorFlow sends this form through run().
        return _stock["make_callable"](session, fetches, feed_list, accept_options)
    if accept_options:
        return functools.partial(session.run, fetches, None)
    wanted = _FetchHandler(session.graph, fetches, {})
    signature = Signature((), _names(wanted.fetches()), _names(wanted.targets()))
    return lambda: wanted.build_results(session, delegate.run(signature, (), None))


def _make_callable_from_options(
    session: BaseSession, delegate: Delegate, request: config_pb2.CallableOptions
) -> Callable[..., list[Any]]:
    """Keras runs its steps this way."""
    # A connection feeds one tensor from another, as when a model is called on dataset output.
    sources = tuple(link.from_tensor for link in request.tensor_connection)
    sinks = tuple(link.to_tensor for link in request.tensor_connection)
    signature = Signature(
        (*request.feed, *sinks),
        tuple(request.fetch),
        tuple(request.target),
        request.run_options.SerializeToString(),
    )
    read_sources = Signature(tuple(request.feed), sources)

    def call(*feeds: Any, run_metadata: tf.RunMetadata | None = None) -> list[Any]:
        if sources:
            feeds += tuple(delegate.run(read_sources, feeds, None))
        with filling(run_metadata) as metadata:
            return session._do_call(delegate.run, signature, feeds, metadata)

    return call


def _close(session: BaseSession, delegate: Delegate) -> None:
    _stock["close"](session)
    delegate.close()


_REDIRECTED: dict[str, Callable[..., Any]] = {
    "_do_run": _do_run,
    "partial_run_setup": _partial_run_setup,
    "make_callable": _make_callable,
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
    """TensorFlow abandons a session that fails to restore. Ours would keep device memory."""
    opened = _preparing.sessions = []
    try:
        return _stock_prepare_session(manager, *args, **kwargs)
    except BaseException:
        for session in opened[:1]:
            session.close()
        raise
    finally:
        _preparing.sessions = None


def intercept_sessions(opener: Opener, configure: Callable[[Any], Any]) -> None:
    """Pass the config of every later session through `configure`, and offer it to `opener`.

    The methods are replaced on the base class, since scripts and TensorFlow itself have bound
    ``Session`` under many names by now.
    """

    @functools.wraps(_stock["__init__"])
    def initialize(
        session: BaseSession, target: str = "", graph: Any = None, config: Any = None
    ) -> None:
        if isinstance(session, _BackendSession):
            _stock["__init__"](session, target, graph, config)
            return
        _stock["__init__"](session, target, graph, configure(config))
        setattr(session, _DELEGATE, opener(target, session.graph, session._config))
        if getattr(_preparing, "sessions", None) is not None:
            _preparing.sessions.append(session)

    BaseSession.__init__ = initialize
    for name in _REDIRECTED:
        _redirect(name)
    tf.train.SessionManager.prepare_session = _prepare_session
