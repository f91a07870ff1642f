"""Helpers for scripts that call ``Session.run`` themselves."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.graph import tags
from npu_bridge.options import Options
from npu_bridge.options.table import OPTIONS


def set_iteration_per_loop(
    sess: tf.Session, train_op: tf.Operation, iterations_per_loop: int = 1
) -> tf.Operation:
    """Give an op that runs `train_op` `iterations_per_loop` times in one ``Session.run``.

    The session's ``iterations_per_loop`` option must be above 1 too, as on a card.
    """
    _check_train_op(train_op)
    if _checked_size(iterations_per_loop) == 1:
        return train_op
    loop = IterationPerLoop()
    loop_op = loop.create_iteration_per_loop_var(train_op)
    loop.load_iteration_per_loop_var(sess, iterations_per_loop)
    return loop_op


class IterationPerLoop:
    """`set_iteration_per_loop` in two halves, for a graph that is final once its session exists."""

    _loop_op: tf.Operation | None = None

    def create_iteration_per_loop_var(self, train_op: tf.Operation) -> tf.Operation:
        _check_train_op(train_op)
        self._loop_op = engine.make_loop_op([train_op])
        return self._loop_op

    def load_iteration_per_loop_var(self, sess: tf.Session, iterations_per_loop: int = 1) -> None:
        size = _checked_size(iterations_per_loop)
        if device := engine.device_session(sess):
            device.loops.sizes[self._loop_op and self._loop_op.name] = size
        if size > 1 and (device is None or device.options.iterations_per_loop == 1):
            diagnostics.warn(
                Kind.OPTION_CONFLICT,
                f"Each run takes one step, not {size}, here and on a card: the session's "
                "NpuOptimizer must set iterations_per_loop too.",
                "Give the iterations_per_loop option the same value.",
                about="iterations_per_loop",
            )


def set_graph_exec_config(
    fetch: Any,
    dynamic_input: bool = False,
    dynamic_graph_execute_mode: str = "dynamic_execute",
    dynamic_inputs_shape_range: str | None = None,
    is_train_graph: bool = False,
    experimental_config: object = None,
) -> Any:
    """Declare how shapes change in the runs that fetch `fetch`, and return it.

    `fetch` is a tensor, an op, a tensor's name (which becomes the tensor) or a list of these.
    """
    settings: dict[str, Any] = {
        "dynamic_input": dynamic_input,
        "dynamic_graph_execute_mode": dynamic_graph_execute_mode,
        "dynamic_inputs_shape_range": dynamic_inputs_shape_range,
    }
    options = Options(**settings)
    text = json.dumps({name: getattr(options, name) for name in settings})

    def tagged(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(tagged, item))
        if isinstance(item, str):
            item = tf.get_default_graph().as_graph_element(item)
        if not isinstance(item, tf.Tensor | tf.Operation):
            raise ValueError(must_be("fetch", "a tensor, an op, a name or a list of them", item))
        set_tag(getattr(item, "op", item), tags.RUN_OPTIONS_TAG, text)
        return item

    return tagged(fetch)


def keep_tensors_dtypes(graph: tf.Graph, input_tensors: Iterable[str]) -> None:
    """Exempt the ops of these names from the precision mode. It must precede the first run.

    Raises:
        RuntimeError: An open session with a precision mode has run since an op was made.
    """
    if not isinstance(input_tensors, list | tuple):
        raise ValueError(must_be("input_tensors", "a list of op or tensor names", input_tensors))
    ops = [
        getattr(element, "op", element) for element in map(graph.as_graph_element, input_tensors)
    ]
    ops = [op for op in ops if tags.KEEP_DTYPE_TAG not in op.node_def.attr]
    for op in ops:
        if any(session.has_fixed_type_of(op) for session in engine.open_sessions()):
            raise RuntimeError(
                f"keep_tensors_dtypes comes too late for {op.name}: an open session has already "
                "applied its precision mode to that op. Call it before the first run."
            )
    for op in ops:
        set_tag(op, tags.KEEP_DTYPE_TAG, "yes")


def variable_initializer_in_host(var_list: Iterable[tf.Variable]) -> tf.Operation:
    """The initializer of variables that ``npu_variable_scope`` has put on the host."""
    return tf.variables_initializer(list(var_list), "var_in_host")


def _check_train_op(train_op: object) -> None:
    if not isinstance(train_op, tf.Operation):
        raise ValueError(must_be("train_op", "an Operation, such as tf.group(tensor)", train_op))


def _checked_size(size: object) -> int:
    return OPTIONS["iterations_per_loop"].check("iterations_per_loop", size)
