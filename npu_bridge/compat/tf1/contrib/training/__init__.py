"""``tf.contrib.training``."""

# ruff: noqa: F401
from tensorflow_estimator.python.estimator.inputs.queues.feeding_queue_runner import (
    _FeedingQueueRunner as FeedingQueueRunner,
)
from tf_slim.training.evaluation import *  # noqa: F403
from tf_slim.training.training import *  # noqa: F403

from npu_bridge.compat.tf1.contrib.training.assignments import parse_values
from npu_bridge.compat.tf1.contrib.training.buckets import bucket_by_sequence_length
from npu_bridge.compat.tf1.contrib.training.hparams import HParams

SUBMODULES = {
    "python.training.evaluation": "tf_slim.training.evaluation",
    "python.training.hparam": __name__,
    "python.training.training": "tf_slim.training.training",
}
