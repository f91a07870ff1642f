"""``tf.contrib.all_reduce``: sums across the devices of one graph."""

from tensorflow.python.distribute.v1.all_reduce import *  # noqa: F403

SUBMODULES = {"python.all_reduce": "tensorflow.python.distribute.v1.all_reduce"}
