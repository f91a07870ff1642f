"""What Horovod does at once for a Keras script: it takes values, and adds nothing to the graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.distributed import collectives
from npu_bridge.optimizers.averaging import make_reducing
from npu_bridge.stand_ins.horovod.tensorflow import mpi_ops
from npu_bridge.stand_ins.horovod.tensorflow.compression import Compression

__all__ = ["allgather", "allreduce", "broadcast", "broadcast_global_variables", "load_model"]


def allreduce(value: Any, name: str | None = None, average: bool | None = None, **how: Any) -> Any:
    with eager_mode():
        return mpi_ops.allreduce(np.asarray(value), average, **how).numpy()


def allgather(value: Any, name: str | None = None) -> Any:
    with eager_mode():
        return mpi_ops.allgather(np.asarray(value)).numpy()


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    with eager_mode():
        return mpi_ops.broadcast(np.asarray(value), root_rank).numpy()


def broadcast_global_variables(root_rank: int) -> None:
    session = tf.keras.backend.get_session()
    session.run(collectives.broadcast_variables(tf.global_variables(), root_rank))


def load_model(
    filepath: str,
    custom_optimizers: Any = None,
    custom_objects: Any = None,
    compression: Any = Compression.none,
) -> Any:
    known = {kind.__name__: kind for kind in custom_optimizers or ()} | dict(custom_objects or {})
    model = tf.keras.models.load_model(filepath, known)
    if model.optimizer is not None:
        make_reducing(model.optimizer, mpi_ops.Reduction(compression=compression))
    return model
