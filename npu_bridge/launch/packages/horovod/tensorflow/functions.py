"""Collectives on variables and on Python's objects."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.distributed import collectives, ranks
from npu_bridge.launch.packages.horovod.tensorflow.mpi_ops import allgather

__all__ = [
    *("allgather_object", "broadcast_global_variables", "broadcast_object"),
    *("broadcast_object_fn", "broadcast_variables"),
]


def broadcast_variables(
    variables: Iterable[tf.Variable], root_rank: int, *, inplace: bool = False
) -> tf.Operation:
    return collectives.broadcast_variables(list(variables), root_rank)


def broadcast_global_variables(root_rank: int) -> tf.Operation:
    if tf.executing_eagerly():
        raise RuntimeError("Eager execution has no global variables. Use broadcast_variables.")
    return broadcast_variables(tf.global_variables(), root_rank)


def allgather_bytes(content: bytes) -> list[bytes]:
    with eager_mode():
        ends = np.cumsum(allgather([len(content)]).numpy())
        joined = allgather(np.frombuffer(content, np.uint8)).numpy()
    return [piece.tobytes() for piece in np.split(joined, ends[:-1])]


def allgather_object(obj: Any, session: Any = None, name: str | None = None) -> list[Any]:
    return list(map(pickle.loads, allgather_bytes(pickle.dumps(obj))))


def broadcast_object(
    obj: Any, root_rank: int = 0, session: Any = None, name: str | None = None
) -> Any:
    is_root = ranks.check_rank("root_rank", root_rank, ranks.WORLD) == ranks.get_rank_id()
    content = allgather_bytes(pickle.dumps(obj) if is_root else b"")[root_rank]
    return obj if is_root else pickle.loads(content)


def broadcast_object_fn(
    root_rank: int = 0, session: Any = None, name: str | None = None
) -> Callable[[Any], Any]:
    return lambda obj: broadcast_object(obj, root_rank)
