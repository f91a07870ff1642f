"""``tf.contrib.staging``."""

from tensorflow.python.ops.data_flow_ops import MapStagingArea, StagingArea

__all__ = ["MapStagingArea", "StagingArea"]
