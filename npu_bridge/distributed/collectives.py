"""Collectives in a graph.

Each is a tagged standard op that gives the result for a group of one, and the right shape for any
group. ``fusion`` and ``fusion_id`` only group transfers on a card, and never change a result.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed import ranks
from npu_bridge.distributed.ranks import WORLD
from npu_bridge.options.messages import must_be
from npu_bridge.tf1.internals import set_tag

COLLECTIVE_TAG = "_npu_collective"
_REDUCTIONS = ("sum", "max", "min", "prod")
_REDUCIBLE = (tf.int8, tf.int16, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32)


def allreduce(
    tensor: Any, reduction: str, fusion: int = 1, fusion_id: int = -1, group: str = WORLD
) -> tf.Tensor:
    """The reduction over all ranks of `group`. Its gradient is a summing allreduce."""
    tensor = _reducible(tensor, reduction)
    with tf.get_default_graph().gradient_override_map({"Identity": "NpuAllreduce"}):
        result = tf.identity(tensor, "HcomAllReduce")
    return _tag(result, "allreduce", group, reduction=reduction)


@tf.RegisterGradient("NpuAllreduce")
def _allreduce_gradient(op: tf.Operation, grad: tf.Tensor) -> tf.Tensor:
    return allreduce(grad, "sum", group=json.loads(op.get_attr(COLLECTIVE_TAG))["group"])


def reduce(
    tensor: Any,
    reduction: str,
    root_rank: int,
    fusion: int = 0,
    fusion_id: int = -1,
    group: str = WORLD,
) -> tf.Tensor:
    """The reduction over all ranks, on `root_rank`."""
    root = ranks.check_rank("root_rank", root_rank, group)
    result = tf.stop_gradient(_reducible(tensor, reduction), "HcomReduce")
    return _tag(result, "reduce", group, reduction=reduction, root=root)


def allgather(
    tensor: Any, rank_size: int, group: str = WORLD, fusion: int = 0, fusion_id: int = -1
) -> tf.Tensor:
    """Every rank's tensor, joined along axis 0 in the order of the ranks."""
    _check_size(rank_size, group)
    tensor = tf.convert_to_tensor(tensor)
    rows = tf.reshape(tensor, [1]) if tensor.shape.rank == 0 else tensor
    result = tf.stop_gradient(tf.concat([rows] * rank_size, 0), "HcomAllGather")
    return _tag(result, "allgather", group)


def reduce_scatter(
    tensor: Any,
    reduction: str,
    rank_size: int,
    group: str = WORLD,
    fusion: int = 0,
    fusion_id: int = -1,
) -> tf.Tensor:
    """This rank's share, along axis 0, of the reduction over all ranks."""
    _check_size(rank_size, group)
    reduced = tf.stop_gradient(allreduce(tensor, reduction, group=group))
    return tf.split(reduced, rank_size, name="HcomReduceScatter")[ranks.get_rank_id(group)]


def broadcast(
    tensor: Sequence[Any], root_rank: int, fusion: int = 2, fusion_id: int = 0, group: str = WORLD
) -> list[tf.Tensor]:
    """The values that a list has on `root_rank`. Variables in it are overwritten."""
    if not isinstance(tensor, list | tuple):
        raise TypeError(must_be("tensor", "a list of tensors or variables", tensor))
    root = ranks.check_rank("root_rank", root_rank, group)
    results = []
    for item in tensor:
        value = _tag(tf.stop_gradient(item, "HcomBroadcast"), "broadcast", group, root=root)
        if isinstance(item, tf.Variable) and ranks.get_rank_id(group) != root:
            value = tf.identity(item.assign(value))
        results.append(value)
    return results


def broadcast_variables(variables: Sequence[tf.Variable], root_rank: int) -> tf.Operation:
    return tf.group(broadcast(list(variables), root_rank), name="broadcast_variables")


def _reducible(tensor: Any, reduction: str) -> tf.Tensor:
    if reduction not in _REDUCTIONS:
        raise ValueError(must_be("reduction", f"one of {', '.join(_REDUCTIONS)}", reduction))
    tensor = tf.convert_to_tensor(tensor)
    if tensor.dtype.base_dtype not in _REDUCIBLE:
        types = ", ".join(dtype.name for dtype in _REDUCIBLE)
        raise TypeError(must_be("The type of tensor", f"one of {types}", tensor.dtype.name))
    return tensor


def _check_size(rank_size: int, group: str) -> None:
    size = ranks.get_rank_size(group)
    if rank_size != size:
        raise ValueError(must_be("rank_size", f"the size of {group!r}, {size}", rank_size))


def _tag(result: tf.Tensor, kind: str, group: str, **details: object) -> tf.Tensor:
    members = ranks.members(group)
    if len(members) > 1:
        raise NotImplementedError(
            f"{kind} among {len(members)} ranks is not emulated yet. Run with RANK_SIZE=1."
        )
    if not tf.executing_eagerly():
        description = {"format_version": 1, "kind": kind, "group": group, "members": members}
        set_tag(result.op, COLLECTIVE_TAG, json.dumps(description | details))
    return result
