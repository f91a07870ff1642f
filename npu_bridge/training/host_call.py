"""``NPUEstimatorSpec``, whose ``host_call`` receives tensors from every step."""

from __future__ import annotations

import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be

HostCall = tuple[Callable[..., Any], Any]

#: How many steps the device may be ahead of the host.
_QUEUE_CAPACITY = 64


class NPUEstimatorSpec(tf.estimator.EstimatorSpec):
    """An ``EstimatorSpec`` with `host_call`, a pair of a function and its tensors.

    The tensors are in a list, a tuple or a dict. The function is called once, while the graph is
    built. The ops that it returns run on a background thread for each step of training or
    evaluation, in order, also inside a device loop.
    """

    host_call: HostCall | None = None

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Any = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
        host_call: HostCall | None = None,
    ) -> NPUEstimatorSpec:
        fields = {name: value for name, value in locals().items() if name in cls._fields}
        spec = super().__new__(cls, **fields)
        spec.host_call = None if host_call is None else _checked(host_call)
        return spec

    def _replace(self, **changes: Any) -> NPUEstimatorSpec:
        host_call = changes.pop("host_call", self.host_call)
        return NPUEstimatorSpec(*super()._replace(**changes), host_call)  # type: ignore[call-arg]


def _checked(host_call: Any) -> HostCall:
    if not isinstance(host_call, list | tuple) or len(host_call) != 2:
        raise ValueError(must_be("host_call", "a pair of a function and tensors", host_call))
    function, tensors = host_call
    if not callable(function):
        raise TypeError(must_be("host_call[0]", "callable", function))
    if not isinstance(tensors, list | tuple | dict):
        raise ValueError(must_be("host_call[1]", "a list, tuple or dict of tensors", tensors))
    try:
        _call(inspect.signature(function).bind, tensors)
    except TypeError as error:
        raise RuntimeError(
            f"host_call has {len(tensors)} tensors, which do not fit its function: {error}."
        ) from None
    return function, tensors


def _call(function: Callable[..., Any], tensors: Any) -> Any:
    return function(**tensors) if isinstance(tensors, dict) else function(*tensors)


def attach_host_call(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
    """Give a spec that carries out the ``host_call`` of `spec`, if it has one."""
    host_call = getattr(spec, "host_call", None)
    if host_call is None or spec.mode == tf.estimator.ModeKeys.PREDICT:
        return spec
    if spec.mode == tf.estimator.ModeKeys.EVAL:
        hook = _HostCallHook(host_call, after=spec.loss, sends=True)
        return spec._replace(host_call=None, evaluation_hooks=(hook, *spec.evaluation_hooks))
    hook = _HostCallHook(host_call, after=spec.train_op, sends=False)
    return spec._replace(
        host_call=None, train_op=hook.send, training_hooks=(hook, *spec.training_hooks)
    )


class _HostCallHook(tf.train.SessionRunHook):
    """Runs the host's ops on a thread, on the tensors that each step puts into a queue."""

    def __init__(self, host_call: HostCall, after: Any, sends: bool) -> None:
        function, tensors = host_call
        with tf.name_scope("host_call"), tf.control_dependencies([after]):
            # Copies, since a variable's buffer changes while the value waits in the queue.
            values = [tf.raw_ops.DeepCopy(x=tensor) for tensor in tf.nest.flatten(tensors)]
            token = tf.constant(True)  # A queue needs one component at least.
        queue = tf.FIFOQueue(_QUEUE_CAPACITY, [tf.bool, *(value.dtype for value in values)])
        self.send = queue.enqueue([token, *values])
        self._fetches = [self.send] if sends else []
        self._close, self._cancel = queue.close(), queue.close(cancel_pending_enqueues=True)

        arrived, *received = tf.nest.flatten(queue.dequeue())
        for tensor, value in zip(received, values, strict=True):
            tensor.set_shape(value.shape)
        result = _call(function, tf.nest.pack_sequence_as(tensors, received))
        self._receive = [arrived, *(op for op in tf.nest.flatten(result) if op is not None)]

        graph_ops = tf.get_default_graph().get_operations()
        self._open_writers = [op for op in graph_ops if op.type == "CreateSummaryFileWriter"]
        self._flush_writers = [
            tf.raw_ops.FlushSummaryWriter(writer=op.inputs[0]) for op in self._open_writers
        ]
        self._failure: Exception | None = None

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._open_writers)
        self._thread = threading.Thread(
            target=self._serve, args=(session, coord), name="host_call", daemon=True
        )
        self._thread.start()

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self._fetches)

    def end(self, session: tf.Session) -> None:
        session.run(self._close)
        self._thread.join()
        session.run(self._flush_writers)
        if self._failure is not None:
            raise self._failure

    def _serve(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        try:
            while True:
                session.run(self._receive)
        except (tf.errors.OutOfRangeError, tf.errors.CancelledError):
            return  # The queue is closed and empty, or the session has been closed.
        except Exception as failure:
            self._failure = failure
            coord.request_stop(failure)
            with contextlib.suppress(RuntimeError, tf.errors.CancelledError):  # It is closed.
                session.run(self._cancel)  # Frees a step that waits for room in the queue.
