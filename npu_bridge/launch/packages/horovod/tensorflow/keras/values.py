"""Horovod's collectives for Keras scripts. They run at once on values, outside the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.launch.packages.horovod.tensorflow import functions, mpi_ops
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression
from npu_bridge.launch.packages.horovod.tensorflow.reduction import Average, ReduceOp

__all__ = ["allgather", "allreduce", "broadcast", "broadcast_global_variables", "reducescatter"]


def _eagerly(collective: Callable[..., tf.Tensor], value: Any, *args: Any, **kwargs: Any) -> Any:
    with eager_mode():
        return collective(np.asarray(value), *args, **kwargs).numpy()


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: ReduceOp | None = None,
    compression: Any = Compression.none,
) -> Any:
    factors = prescale_factor, postscale_factor
    return _eagerly(mpi_ops.allreduce, value, average, "", "", compression, op, *factors)


def allgather(value: Any, name: str | None = None) -> Any:
    return _eagerly(mpi_ops.allgather, value)


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return _eagerly(mpi_ops.broadcast, value, root_rank)


def reducescatter(value: Any, name: str | None = None, op: ReduceOp = Average) -> Any:
    return _eagerly(mpi_ops.reducescatter, value, op=op)


def broadcast_global_variables(root_rank: int) -> None:
    copy = functions.broadcast_global_variables(root_rank)
    tf.keras.backend.get_session().run(copy)
