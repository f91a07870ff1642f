"""The private TensorFlow names that the layers above need. Importing this changes nothing."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.checkpoint.checkpoint import TrackableSaver
from tensorflow.python.distribute.one_device_strategy import OneDeviceExtended
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.framework.op_def_registry import get as registered_op
from tensorflow.python.framework.ops import colocate_with
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.lib.io import file_io
from tensorflow.python.ops import script_ops
from tensorflow.python.ops.control_flow_ops import get_enclosing_xla_context
from tensorflow.python.ops.resource_variable_ops import is_resource_variable
from tensorflow.python.util.function_utils import fn_args

__all__ = [
    "OneDeviceExtended",
    "TrackableSaver",
    "colocate_with",
    "eager_mode",
    "file_io",
    "fn_args",
    "function_names",
    "function_of",
    "get_enclosing_xla_context",
    "gradient_function_of",
    "has_function",
    "initialized_keras_variables",
    "inline_calls",
    "is_resource_variable",
    "keras_model_to_estimator",
    "keras_saving",
    "register_py_func",
    "registered_op",
    "set_tag",
    "tag_scope",
]


def set_tag(op: tf.Operation, name: str, text: str) -> None:
    """Give `op` a string attribute. TensorFlow ignores those that start with an underscore."""
    op._set_attr(name, tf.AttrValue(s=text.encode()))


def tag_scope(name: str, text: str) -> AbstractContextManager[None]:
    """Tag every op that the default graph gains inside the context."""
    return tf.get_default_graph()._attr_scope({name: tf.AttrValue(s=text.encode())})


def function_names(graph: tf.Graph) -> list[str]:
    return list(graph._functions)


def has_function(graph: tf.Graph, name: str) -> bool:
    return name in graph._functions


def function_of(graph: tf.Graph, name: str) -> Any:
    """A ``FunctionDef`` that is not cached, since it may hold large constants."""
    return graph._functions[name].definition


def gradient_function_of(graph: tf.Graph, name: str) -> str | None:
    """The name of what ``Defun(grad_func=...)`` registered."""
    gradient = getattr(graph._functions[name], "grad_func_name", None)
    return tf.compat.as_str(gradient) if gradient else None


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


def register_py_func(function: Callable[..., Any]) -> str:
    """The token by which a ``PyFunc`` node calls `function`, for as long as that lives."""
    return script_ops._py_funcs.insert(function)


def initialized_keras_variables() -> list[tf.Variable]:
    """In the order in which they were made."""
    from tf_keras.src import backend

    variables = backend._get_variables(backend.get_graph())
    made = {v.ref(): i for i, v in enumerate(tf.global_variables())}
    ready = [v for v in variables if getattr(v, "_keras_initialized", False)]
    return sorted(ready, key=lambda variable: (made.get(variable.ref(), -1), variable.name))


def keras_saving(module: str = "saving_utils") -> Any:
    """A module of the code by which Keras writes and reads its files."""
    return importlib.import_module(f"tf_keras.src.saving.legacy.{module}")


def keras_model_to_estimator(**arguments: Any) -> Any:
    from tensorflow_estimator.python.estimator import keras_lib

    return keras_lib.model_to_estimator(**arguments)
