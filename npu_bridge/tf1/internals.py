"""The private TensorFlow names that the layers above need. Importing this changes nothing."""

from __future__ import annotations

import tensorflow.compat.v1 as tf
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.ops.control_flow_ops import get_enclosing_xla_context
from tensorflow.python.ops.resource_variable_ops import is_resource_variable
from tensorflow.python.util.function_utils import fn_args

__all__ = ["eager_mode", "fn_args", "get_enclosing_xla_context", "is_resource_variable", "set_tag"]


def set_tag(op: tf.Operation, name: str, text: str) -> None:
    """Give `op` a string attribute. TensorFlow ignores those that start with an underscore."""
    op._set_attr(name, tf.AttrValue(s=text.encode()))
