"""``tf.contrib.distribute``, which became ``tf.distribute``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf


def _one_of(**given: Any) -> Any:
    values = [value for value in given.values() if value is not None]
    if len(values) > 1:
        raise ValueError(f"Give at most one of {', '.join(given)}, got {given}.")
    return values[0] if values else None


class MirroredStrategy(tf.distribute.MirroredStrategy):
    """``MirroredStrategy`` that also takes a number of GPUs instead of the devices."""

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: Any = None,
        auto_shard_dataset: bool = False,  # It matters only with several workers.
        cross_tower_ops: Any = None,
    ) -> None:
        chosen = _one_of(
            devices=devices, num_gpus=num_gpus, num_gpus_per_worker=num_gpus_per_worker
        )
        if isinstance(chosen, int):
            chosen = [f"/device:GPU:{index}" for index in range(chosen)] or ["/device:CPU:0"]
        super().__init__(
            chosen, _one_of(cross_device_ops=cross_device_ops, cross_tower_ops=cross_tower_ops)
        )


class CollectiveAllReduceStrategy(tf.distribute.experimental.MultiWorkerMirroredStrategy):
    def __init__(self, num_gpus_per_worker: int = 0, communication: Any = None) -> None:
        super().__init__(communication or tf.distribute.experimental.CollectiveCommunication.AUTO)


class ParameterServerStrategy(tf.distribute.experimental.ParameterServerStrategy):
    def __init__(self, num_gpus_per_worker: int = 0) -> None:
        super().__init__()
