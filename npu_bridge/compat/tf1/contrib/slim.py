"""``tf.contrib.slim``, which lives on as tf-slim."""

from tensorflow.python.ops import array_ops, init_ops, math_ops, nn, variable_scope  # noqa: F401
from tf_slim import *  # noqa: F403

from npu_bridge.compat.tf1.contrib.framework import assert_global_step, get_global_step  # noqa: F401
from npu_bridge.compat.tf1.contrib.layers import *  # noqa: F403

_NETS = (
    "alexnet",
    "inception",
    "inception_v1",
    "inception_v2",
    "inception_v3",
    "overfeat",
    "resnet_utils",
    "resnet_v1",
    "resnet_v2",
    "vgg",
)
_DATA = (
    "data_decoder",
    "data_provider",
    "dataset",
    "dataset_data_provider",
    "parallel_reader",
    "prefetch_queue",
    "tfexample_decoder",
)
_TOOLS = ("evaluation", "learning", "model_analyzer", "queues", "summaries")

SUBMODULES = {
    "layers": "tf_slim.layers.layers",
    "losses": "npu_bridge.compat.tf1.contrib.losses",
    "metrics": "npu_bridge.compat.tf1.contrib.metrics",
    "nets": "tf_slim.nets",
    **{f"python.slim.nets.{name}": f"tf_slim.nets.{name}" for name in _NETS},
    **{f"python.slim.data.{name}": f"tf_slim.data.{name}" for name in _DATA},
    **{f"python.slim.{name}": f"tf_slim.{name}" for name in _TOOLS},
}
