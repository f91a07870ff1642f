"""Batch normalization over the batches of all ranks."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.launch.packages.horovod.tensorflow.mpi_ops import allreduce


class SyncBatchNormalization(tf.keras.layers.BatchNormalization):
    """Normalizes by the statistics of all ranks. Each rank's batch counts equally."""

    def __init__(self, fused: bool | None = False, **kwargs: Any) -> None:
        if fused or fused is None:
            raise ValueError(must_be("fused", "False", fused))
        super().__init__(fused=False, **kwargs)

    def _moments(self, *args: Any, **kwargs: Any) -> tuple[tf.Tensor, tf.Tensor]:
        own_mean, own_variance = super()._moments(*args, **kwargs)
        mean = allreduce(own_mean)
        return mean, allreduce(own_variance + tf.square(own_mean - mean))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> tf.Tensor:
        """Normalize, and add the updates to ``UPDATE_OPS``, which Keras's own layer does not."""
        outputs = super().call(inputs, training, mask)
        if not tf.executing_eagerly():
            listed = tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
            listed += [new for new in self.updates if not any(new is old for old in listed)]
        return outputs
