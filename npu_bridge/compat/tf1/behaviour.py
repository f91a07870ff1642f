"""Brings back what 1.15 did where today's ``compat.v1`` has the name but acts otherwise."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.framework import config
from tensorflow.python.ops import parsing_ops
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable
from tensorflow.python.training import training_util

from npu_bridge.base.environment import variable
from npu_bridge.compat import imports
from npu_bridge.compat.installed import is_library
from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.compat.tf1 import missing

#: The release that the Ascend adapter requires, and so the one that scripts test for.
SCRIPT_VERSION = "1.15.0"

_VARIABLE_PARAMETERS = list(inspect.signature(tf.compat.v1.Variable.__init__).parameters)[1:]


@patch(
    When.TENSORFLOW_1,
    "`tf.Variable`, config messages, `tf.__version__`, control inputs, `parse_example`, "
    "cross-entropies, `train.global_step`, `TF_DETERMINISTIC_OPS`",
    "Act as in 1.15",
)
def install() -> None:
    _restore_variable_parameters()
    for message in (tf.AttrValue, tf.ConfigProto, tf.OptimizerOptions, RewriterConfig):
        _accept_bool_as_int(message)
    report_version(SCRIPT_VERSION)
    tf.VERSION = SCRIPT_VERSION
    _leave_control_inputs_unchanged()
    # Version 1's function looks this name up on each call. Version 2's API keeps the original.
    wrap(parsing_ops, "parse_example_v2", _parse_vector)
    _ignore_the_determinism_variable()
    BaseResourceVariable.initialized_value = _initialized_value
    for loss in ("sigmoid", "softmax", "sparse_softmax"):
        wrap(tf.nn, f"{loss}_cross_entropy_with_logits", _without_sentinel)
    for owner in (training_util, tf.train):
        wrap(owner, "global_step", lambda stock, *args, **kwargs: int(stock(*args, **kwargs)))


def _initialized_value(self: Any) -> tf.Tensor:
    with tf.init_scope():
        return tf.cond(self.is_initialized(), self.read_value, lambda: self.initial_value)


def _without_sentinel(
    stock: Callable[..., Any], *args: Any, _sentinel: None = None, **kwargs: Any
) -> Any:
    return stock(*args, **kwargs)


def _restore_variable_parameters() -> None:
    create = tf.Variable._variable_call.__func__

    def _variable_call(cls: type, *args: Any, **kwargs: Any) -> Any:
        if cls is not tf.Variable:  # A subclass has its own parameters.
            return create(cls, *args, **kwargs)
        if len(args) > len(_VARIABLE_PARAMETERS):
            raise TypeError(
                f"tf.Variable takes at most {len(_VARIABLE_PARAMETERS)} positional arguments. "
                f"Received: {len(args)}"
            )
        return create(cls, **dict(zip(_VARIABLE_PARAMETERS, args, strict=False)), **kwargs)

    tf.Variable._variable_call = classmethod(_variable_call)


def _accept_bool_as_int(message: Any) -> None:
    fields = message.DESCRIPTOR.fields
    integers = {
        field.name
        for field in fields
        if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_INT64, field.CPPTYPE_ENUM)
    }
    assign = message.__setattr__

    def __setattr__(self: Any, name: str, value: object) -> None:
        assign(self, name, int(value) if isinstance(value, bool) and name in integers else value)

    message.__setattr__ = __setattr__


def report_version(version: str) -> None:
    """Make ``tf.__version__`` `version` for scripts, and the installed version for libraries."""
    installed = tf.__version__

    def version_lookup(module: str, attribute: str) -> object:
        def __getattr__(name: str) -> str:
            if name != attribute:
                raise AttributeError(missing.message(f"{module}.{name}"))
            return installed if is_library(sys._getframe(1)) else version

        return __getattr__

    others = {name: getattr(tf.version, name) for name in dir(tf.version) if name.isupper()}
    others.pop("VERSION", None)
    vars(tf).pop("__version__", None)
    imports.provide(
        "tensorflow.version", **others, __getattr__=version_lookup("tensorflow.version", "VERSION")
    )
    vars(tf).update(__getattr__=version_lookup("tensorflow", "__version__"))


def _leave_control_inputs_unchanged() -> None:
    """Stop TensorFlow from marking control inputs, and then warning that those ops changed."""
    set_attr = tf.Operation._set_attr

    def _set_attr(self: tf.Operation, attr_name: str, attr_value: tf.AttrValue) -> None:
        # Only functions read the mark.
        if attr_name != "_has_manual_control_dependencies" or self.graph.building_function:
            set_attr(self, attr_name, attr_value)

    tf.Operation._set_attr = _set_attr


def _parse_vector(stock: Callable[..., Any], serialized: Any, *args: Any, **kwargs: Any) -> Any:
    """Take input of unknown rank as a vector, as 1.15 did, so that the features have a rank."""
    if tf.is_symbolic_tensor(serialized) and serialized.shape.rank is None:
        serialized = tf.ensure_shape(serialized, [None])
    return stock(serialized, *args, **kwargs)


def _ignore_the_determinism_variable() -> None:
    """Ignore ``TF_DETERMINISTIC_OPS``, which now makes every random op without a seed raise."""
    if variable("TF_DETERMINISTIC_OPS") or not config.is_op_determinism_enabled():
        config.disable_op_determinism()
