"""Collectives in a graph.

Among several ranks each is a tagged ``IdentityN``, which the engine replaces. ``fusion`` and
``fusion_id`` only group transfers on a card, and never change a result.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.compat.tf1.internals import function_names, function_of, set_tag
from npu_bridge.distributed import job, ranks
from npu_bridge.distributed.link import find_binding
from npu_bridge.distributed.ranks import WORLD
from npu_bridge.options.rules import is_integer

COLLECTIVE_TAG = "_npu_collective"
#: Marks the op that fails wherever the engine has not replaced the collective.
GUARD_TAG = "_npu_collective_guard"
#: Marks the op that hides an operand's value from shape inference, which would fold a constant.
OPERAND_TAG = "_npu_collective_operand"

_REDUCTIONS = ("sum", "max", "min", "prod")
_REDUCIBLE = (tf.int8, tf.int16, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32)


def allreduce(
    tensor: Any, reduction: str, fusion: int = 1, fusion_id: int = -1, group: str = WORLD
) -> tf.Tensor:
    """The reduction over all ranks of `group`. Its gradient is a summing allreduce."""
    return allreduce_together([tensor], reduction, group)[0]


def allreduce_together(tensors: Sequence[Any], reduction: str, group: str) -> list[tf.Tensor]:
    """`allreduce` of tensors of one type, in one transfer."""
    reducible = [_reducible_tensor(tensor, reduction) for tensor in tensors]
    with tf.get_default_graph().gradient_override_map({"IdentityN": "NpuAllreduce"}):
        return _collective("allreduce", "HcomAllReduce", reducible, group, reduction=reduction)


@tf.RegisterGradient("NpuAllreduce")
def _allreduce_gradient(op: tf.Operation, *grads: Any) -> list[tf.Tensor]:
    dense = [tf.zeros_like(y) if g is None else g for g, y in zip(grads, op.outputs, strict=True)]
    return allreduce_together(dense, "sum", json.loads(op.get_attr(COLLECTIVE_TAG))["group"])


def reduce(
    tensor: Any,
    reduction: str,
    root_rank: int,
    fusion: int = 0,
    fusion_id: int = -1,
    group: str = WORLD,
) -> tf.Tensor:
    """The reduction over all ranks, on `root_rank`. The others get their own tensor back."""
    details = {"reduction": reduction, "root": ranks.check_rank("root_rank", root_rank, group)}
    (result,) = _collective(
        "reduce", "HcomReduce", [_reducible_tensor(tensor, reduction)], group, **details
    )
    return tf.stop_gradient(result)


def allgather(
    tensor: Any, rank_size: int, group: str = WORLD, fusion: int = 0, fusion_id: int = -1
) -> tf.Tensor:
    """Every rank's tensor, joined along axis 0 in the order of the ranks."""
    _check_size(rank_size, group)
    tensor = _numeric_tensor(tensor)
    rows = tf.reshape(tensor, [1]) if tensor.shape.rank == 0 else tensor
    result = allgather_uneven(rows, group)
    if rows.shape.rank and (count := tf.compat.dimension_value(rows.shape[0])) is not None:
        result = tf.ensure_shape(result, [count * rank_size, *rows.shape.as_list()[1:]])
    return result


def allgather_uneven(rows: tf.Tensor, group: str) -> tf.Tensor:
    """`allgather` for ranks that have different numbers of rows."""
    return _allgather_together([rows], group)[0]


def allgather_slices(slices: tf.IndexedSlices, group: str) -> tf.IndexedSlices:
    """Every rank's rows and their indices, in one transfer."""
    parts = [tf.convert_to_tensor(part) for part in (slices.values, slices.indices)]
    return tf.IndexedSlices(*_allgather_together(parts, group), slices.dense_shape)


def _allgather_together(tensors: list[tf.Tensor], group: str) -> list[tf.Tensor]:
    results = _collective("allgather", "HcomAllGather", tensors, group)
    shapes = ([None, *t.shape.as_list()[1:]] if t.shape.rank else None for t in tensors)
    return list(map(_set_shape, results, shapes))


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
    tensors = [_reducible_tensor(tensor, reduction)]
    (whole,) = _collective(
        "reduce_scatter", "HcomReduceScatter", tensors, group, reduction=reduction
    )
    return tf.split(tf.stop_gradient(whole), rank_size)[ranks.get_rank_id(group)]


def broadcast(
    tensor: Sequence[Any], root_rank: int, fusion: int = 2, fusion_id: int = 0, group: str = WORLD
) -> list[tf.Tensor]:
    """The values that a list has on `root_rank`. Variables in it are overwritten."""
    if not isinstance(tensor, list | tuple):
        raise TypeError(must_be("tensor", "a list of tensors or variables", tensor))
    root = ranks.check_rank("root_rank", root_rank, group)
    if not tensor:
        return []
    values = _collective(
        "broadcast", "HcomBroadcast", list(map(_numeric_tensor, tensor)), group, root=root
    )
    pairs = zip(tensor, values, strict=True) if ranks.get_rank_id(group) != root else ()
    stores = [
        item.assign(value) for item, value in pairs if isinstance(item, tf.compat.v2.Variable)
    ]
    with tf.control_dependencies([] if tf.executing_eagerly() else [tf.group(stores)]):
        return [tf.stop_gradient(value) for value in values]


def broadcast_variables(variables: Sequence[tf.Variable], root_rank: int) -> tf.Operation:
    numeric = [variable for variable in variables if _is_numeric(variable.dtype)]
    return tf.group(broadcast(numeric, root_rank), name="broadcast_variables")


def send(tensor: Any, sr_tag: int, dest_rank: int, group: str = WORLD) -> tf.Operation | None:
    """Hand `tensor` to the `receive` with the same `sr_tag` on `dest_rank`, without waiting."""
    details = _peer_details(sr_tag, "dest_rank", dest_rank, group)
    (sent,) = _collective("send", "HcomSend", [_numeric_tensor(tensor)], group, **details)
    return None if tf.executing_eagerly() else sent.op


def receive(
    shape: Any, data_type: tf.DType, sr_tag: int, src_rank: int, group: str = WORLD
) -> tf.Tensor:
    details = _peer_details(sr_tag, "src_rank", src_rank, group)
    like = _numeric_tensor(tf.zeros(shape, data_type))
    return tf.stop_gradient(_collective("receive", "HcomReceive", [like], group, **details)[0])


def all_to_all_v(
    send_data: Any,
    send_counts: Any,
    send_displacements: Any,
    recv_counts: Any,
    recv_displacements: Any,
    group: str = WORLD,
) -> tf.Tensor:
    """A vector that holds each rank's piece for this one. Counts and offsets are in elements."""
    data = tf.reshape(_numeric_tensor(send_data), [-1])
    given = (send_counts, send_displacements, recv_counts, recv_displacements)
    layout = [tf.cast(tf.convert_to_tensor(part), tf.int64) for part in given]
    if ranks.get_rank_size(group) == 1:
        count, start, _, offset = layout
        return tf.stop_gradient(tf.pad(tf.slice(data, start, count), [[offset[0], 0]]))
    return _set_shape(
        _collective("all_to_all_v", "HcomAllToAllV", [data, *layout], group)[0], [None]
    )


def all_to_all_v_c(
    send_data: Any,
    send_count_matrix: Any,
    rank: int,
    fusion: int = 0,
    fusion_id: int = -1,
    group: str = WORLD,
) -> tf.Tensor:
    """`all_to_all_v` of pieces that lie end to end. Rank i sends ``matrix[i][j]`` to rank j."""
    matrix = tf.convert_to_tensor(send_count_matrix)
    sent, wanted = matrix[ranks.check_rank("rank", rank, group)], matrix[:, rank]
    starts, offsets = (tf.cumsum(counts, exclusive=True) for counts in (sent, wanted))
    return all_to_all_v(send_data, sent, starts, wanted, offsets, group)


def kinds_in(graph: tf.Graph) -> set[str]:
    """The kinds of collective among several ranks that `graph` and its functions have."""
    nodes = [op.node_def for op in graph.get_operations() if op.type == "IdentityN"]
    nodes += (node for name in function_names(graph) for node in function_of(graph, name).node_def)
    tags = (
        n.attr[COLLECTIVE_TAG].s for n in nodes if n.op == "IdentityN" and COLLECTIVE_TAG in n.attr
    )
    return {json.loads(tag)["kind"] for tag in tags}


def _is_numeric(dtype: tf.DType) -> bool:
    return bool(dtype.is_numeric or dtype.is_bool)


def _numeric_tensor(tensor: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(tensor)
    if not _is_numeric(tensor.dtype.base_dtype):
        raise TypeError(must_be("The type of tensor", "numeric or bool", tensor.dtype.name))
    return tensor


def _reducible_tensor(tensor: Any, reduction: str) -> tf.Tensor:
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
        raise ValueError(must_be("rank_size", f"the size of {show(group)}, {size}", rank_size))


def _peer_details(sr_tag: int, argument: str, peer: int, group: str) -> dict[str, int]:
    if not is_integer(sr_tag):
        raise TypeError(must_be("sr_tag", "an integer", sr_tag))
    if ranks.check_rank(argument, peer, group) == ranks.get_rank_id(group):
        raise ValueError(must_be(argument, "another rank than this one", peer))
    return {"sr_tag": int(sr_tag), "peer": int(peer)}


def _set_shape(result: tf.Tensor, shape: list[int | None] | None) -> tf.Tensor:
    """Replace the static shape that `result` has inherited from its input."""
    if tf.executing_eagerly():
        return result
    return tf.stop_gradient(tf.placeholder_with_default(result, shape))


def _collective(
    kind: str, name: str, tensors: list[tf.Tensor], group: str, **details: object
) -> list[tf.Tensor]:
    members = ranks.members(group)
    description = {"format_version": 1, "kind": kind, "group": group, "members": members, **details}
    if len(members) == 1:
        results = [tf.identity(tensor, name) for tensor in tensors]
        for result in () if tf.executing_eagerly() else results:
            set_tag(result.op, COLLECTIVE_TAG, json.dumps(description))  # For profiles.
        return results
    find_binding()
    ranks.get_rank_id(group)  # Checks that this rank is a member.
    if tf.executing_eagerly():
        results = job.current().run(description, name, [tensor.numpy() for tensor in tensors])
        return list(map(tf.constant, results))

    message = (
        f"A {kind} among {len(members)} ranks runs only in a session that has an NpuOptimizer."
    )
    guard = tf.raw_ops.Assert(condition=False, data=[message])
    set_tag(guard, GUARD_TAG, "yes")
    tensors = [tf.placeholder_with_default(tensor, tensor.shape) for tensor in tensors]
    for tensor in tensors:
        set_tag(tensor.op, OPERAND_TAG, "yes")
    with tf.control_dependencies([guard]):
        results = tf.identity_n(tensors, name)
    set_tag(results[0].op, COLLECTIVE_TAG, json.dumps(description))
    if tf.executing_eagerly_outside_functions():
        # A tf.function drops what no result or effect needs, but the other ranks wait for this.
        with tf.control_dependencies(results[:1]):
            tf.raw_ops.Assert(condition=True, data=[name])
    return list(results)
