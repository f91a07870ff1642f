"""``tf.contrib.losses``."""

from tf_slim.losses import *  # noqa: F403

SUBMODULES = {
    "metric_learning": "tf_slim.losses.metric_learning",
    "python.losses": __name__,
    "python.losses.loss_ops": "tf_slim.losses.loss_ops",
    "python.metric_learning": "tf_slim.losses.metric_learning",
    "python.metric_learning.metric_loss_ops": "tf_slim.losses.metric_learning",
}
