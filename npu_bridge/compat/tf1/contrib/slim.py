"""``tf.contrib.slim``, which lives on as tf-slim."""

from tensorflow.python.ops import array_ops, init_ops, math_ops, nn, variable_scope  # noqa: F401
from tf_slim import *  # noqa: F403

from npu_bridge.compat.tf1.contrib.framework import assert_global_step, get_global_step  # noqa: F401
from npu_bridge.compat.tf1.contrib.layers import *  # noqa: F403

SUBMODULES = {
    "layers": "tf_slim.layers.layers",
    "losses": "npu_bridge.compat.tf1.contrib.losses",
    "metrics": "npu_bridge.compat.tf1.contrib.metrics",
    "nets": "tf_slim.nets",
    "python.slim.*": "tf_slim.*",
    "python.slim.data.tfexample_decoder": "tf_slim.data.tfexample_decoder",
}
