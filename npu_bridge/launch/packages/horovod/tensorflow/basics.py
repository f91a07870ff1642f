"""Starting Horovod, and what a script can ask about the job."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.base.messages import must_be
from npu_bridge.distributed import ranks

__all__ = [
    *("ccl_built", "cross_rank", "cross_size", "cuda_built", "ddl_built", "gloo_built"),
    *("gloo_enabled", "init", "is_homogeneous", "is_initialized", "local_rank", "local_rank_op"),
    *("local_size", "local_size_op", "mpi_built", "mpi_enabled", "mpi_threads_supported"),
    *("nccl_built", "rank", "rank_op", "rocm_built", "shutdown", "size", "size_op"),
]

rank, size = ranks.get_rank_id, ranks.get_rank_size
local_rank, local_size = ranks.get_local_rank_id, ranks.get_local_rank_size
_is_initialized = False


def init(comm: None = None) -> None:
    """Start Horovod. Every later session runs on the device, where the collectives run."""
    global _is_initialized
    if comm is not None:
        raise ValueError(must_be("comm", "None, for all ranks", comm))
    engine.use_device_by_default()
    _is_initialized = True


def shutdown() -> None:
    global _is_initialized
    _is_initialized = False


def is_initialized() -> bool:
    return _is_initialized


def cross_rank() -> int:
    return rank() // local_size()


def cross_size() -> int:
    return size() // local_size()


def is_homogeneous() -> bool:
    """Whether all servers have the same number of ranks."""
    return len(set(ranks.ranks_per_server().values())) == 1


def gloo_built() -> bool:
    return True


def mpi_built() -> bool:
    return False


gloo_enabled = gloo_built
mpi_enabled = mpi_threads_supported = mpi_built
nccl_built = ddl_built = ccl_built = cuda_built = rocm_built = mpi_built


def _as_op(number: Callable[[], int]) -> Callable[..., tf.Tensor]:
    return lambda name=None: tf.constant(number(), tf.int32, name=name)


rank_op, size_op, local_rank_op, local_size_op = map(_as_op, (rank, size, local_rank, local_size))
