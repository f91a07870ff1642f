"""The vendor's import path of the collectives."""

import npu_bridge.estimator  # noqa: F401  Turns TensorFlow 1 on.
from npu_bridge.base.unsupported import RDMA, unsupported
from npu_bridge.distributed.collectives import (
    all_to_all_v,
    all_to_all_v_c,
    allgather,
    allreduce,
    broadcast,
    receive,
    reduce,
    reduce_scatter,
    send,
)

__all__ = [
    "all_to_all_v",
    "all_to_all_v_c",
    "allgather",
    "allreduce",
    "broadcast",
    "receive",
    "reduce",
    "reduce_scatter",
    "remote_read",
    "remote_ref_read",
    "remote_scatter_write",
    "remote_write",
    "send",
]

remote_read = unsupported("remote_read", RDMA)
remote_ref_read = unsupported("remote_ref_read", RDMA)
remote_scatter_write = unsupported("remote_scatter_write", RDMA)
remote_write = unsupported("remote_write", RDMA)
