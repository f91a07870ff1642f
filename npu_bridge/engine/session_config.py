"""The edits that make a ``ConfigProto`` ask for the device.

Each function edits and returns its argument. As the vendor's do, they take an argument of another
type for a missing one.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.options import OPTIMIZER_NAME


def npu_optimizer_options(optimizer_options: object = None) -> tf.OptimizerOptions:
    options = _or_new(optimizer_options, tf.OptimizerOptions)
    options.global_jit_level = tf.OptimizerOptions.OFF
    return options


def npu_graph_options(graph_options: object = None) -> tf.GraphOptions:
    options = _or_new(graph_options, tf.GraphOptions)
    npu_optimizer_options(options.optimizer_options)
    return options


def npu_config_proto(config_proto: object = None) -> tf.ConfigProto:
    config = _or_new(config_proto, tf.ConfigProto)
    config.allow_soft_placement = True
    config.log_device_placement = False
    rewrites = npu_graph_options(config.graph_options).rewrite_options
    rewrites.remapping = rewrites.OFF
    if all(entry.name != OPTIMIZER_NAME for entry in rewrites.custom_optimizers):
        rewrites.custom_optimizers.add(name=OPTIMIZER_NAME)
        rewrites.memory_optimization = rewrites.OFF
    return config


def decorator_tf_session(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that has a ``config`` parameter, as ``Session`` has, ask for the device."""
    parameters = inspect.signature(func)

    @functools.wraps(func, updated=())
    def on_device(*args: Any, **kwargs: Any) -> Any:
        call = parameters.bind(*args, **kwargs)
        call.arguments["config"] = npu_config_proto(call.arguments.get("config"))
        return func(*call.args, **call.kwargs)

    return on_device


def _or_new(value: object, kind: type) -> Any:
    return value if isinstance(value, kind) else kind()
