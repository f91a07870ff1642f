"""Replaces Horovod's ranks, optimizer and collectives with the adapter's."""

from __future__ import annotations

import functools

import libcst as cst

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile
from npu_bridge.convert.report import CHANGES_RESULTS

#: The session must outlive the function that starts it.
START = "$atexit.register($shutdown_resource, *$init_resource())"
_COPY = "$tf.group([v.assign($hccl_ops.broadcast([v], {root_rank})[0]) for v in %s])"
_WITHOUT_EFFECT = {
    "name",
    "use_locking",
    "device",
    "device_dense",
    "device_sparse",
    "sparse_as_dense",
}

#: For each function: the parameters that matter, and the code that takes its place.
_SHARED = {
    "init": ("", START),
    "shutdown": ("", "None"),
    "rank": ("", "$get_npu_rank_id()"),
    "size": ("", "$get_npu_rank_size()"),
    "local_rank": ("", "$get_npu_local_rank_id()"),
    "local_size": ("", "$get_npu_local_rank_size()"),
}
_TEMPLATES = {
    **{
        f"{package}.{name}": row
        for name, row in _SHARED.items()
        for package in ("hvd", "hvd.keras")
    },
    "hvd.keras.callbacks.BroadcastGlobalVariablesCallback": (
        "root_rank",
        "$NPUBroadcastGlobalVariablesCallback({root_rank})",
    ),
    "hvd.broadcast_global_variables": ("root_rank", _COPY % "$tf.global_variables()"),
    "hvd.broadcast_variables": ("variables root_rank", _COPY % "{variables}"),
    "hvd.broadcast": ("tensor root_rank", "$hccl_ops.broadcast([{tensor}], {root_rank})[0]"),
    "hvd.allgather": ("tensor", "$hccl_ops.allgather({tensor}, $get_npu_rank_size())"),
}


def by_template(template: str, file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    if set(call.keywords) - _WITHOUT_EFFECT != set(call.parameters):
        return None
    _drop_all_but(file, call, *call.parameters)
    return file.code(template, **{name: call.ported(name) for name in call.parameters})


def _drop_all_but(file: SourceFile, call: SourceCall, *kept: str) -> None:
    arguments = zip(call.keywords, call.original.args, strict=True)
    file.replaced |= {call.original.func, *(given for name, given in arguments if name not in kept)}


def reduction_of(file: SourceFile, call: SourceCall, data: str) -> str | None:
    """Return "mean" or "sum", or None if the call asks for another or an unknown reduction."""
    op = file.names.of(call.given("op")).rpartition(".")[2] if call.given("op") else "Average"
    average = getattr(call.given("average") or cst.Name("True"), "value", None)
    others = set(call.keywords) - _WITHOUT_EFFECT - {"op", "average", "compression"}
    if others != {data} or op not in ("Average", "Sum") or average not in ("True", "False"):
        return None
    return "mean" if (op, average) == ("Average", "True") else "sum"


def drop_compression(file: SourceFile, call: SourceCall, data: str) -> None:
    compression = call.given("compression")
    if compression and not file.names.of(compression).endswith("Compression.none"):
        message = "Values now travel uncompressed, and so keep more digits."
        file.report(compression, message, "None.", CHANGES_RESULTS)
    _drop_all_but(file, call, data)
    call.keep_only(data)


def _optimizer(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if reduction_of(file, call, "optimizer") != "mean":
        return None
    drop_compression(file, call, "optimizer")
    names = (file.names.of(call.original.func), *file.references.values())
    may_be_from_keras = any(
        name.startswith(("hvd.keras.", "tf.keras.optimizers")) for name in names
    )
    wrapper = (
        "npu_distributed_optimizer_wrapper" if may_be_from_keras else "NPUDistributedOptimizer"
    )
    return call.with_function(file.code(f"${wrapper}"))


def _broadcast_hook(file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    template = "$NPUBroadcastGlobalVariablesHook({root_rank}, $get_npu_rank_id())"
    if ported := by_template(template, file, call):
        message = "On a card, the adapter's hook copies only the trainable variables."
        remedy = "To resume a job there, let every rank restore the checkpoint."
        file.report(call.original, message, remedy, CHANGES_RESULTS)
    return ported


def _allreduce(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if (reduction := reduction_of(file, call, "tensor")) is None:
        return None
    drop_compression(file, call, "tensor")
    if reduction == "sum":
        call.set("reduction", cst.SimpleString('"sum"'))
    return call.with_function(file.code("$npu_allreduce"))


def is_compression(name: str) -> bool:
    """Whether `name` is one of Horovod's compression settings."""
    return name.startswith("hvd.") and name.endswith(("Compression.none", "Compression.fp16"))


RULES: dict[str, Rule] = {
    **{
        name: (parameters, functools.partial(by_template, template))
        for name, (parameters, template) in _TEMPLATES.items()
    },
    "hvd.DistributedOptimizer": ("optimizer name", _optimizer),
    "hvd.keras.DistributedOptimizer": ("optimizer name", _optimizer),
    "hvd.allreduce": ("tensor average", _allreduce),
    "hvd.BroadcastGlobalVariablesHook": ("root_rank", _broadcast_hook),
}
