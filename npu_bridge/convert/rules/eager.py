"""Ports the calls of an eager TensorFlow 2 script to ``npu_device``."""

from __future__ import annotations

import functools

import libcst as cst

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile
from npu_bridge.convert.report import CHANGES_RESULTS
from npu_bridge.convert.rules.horovod import by_template, drop_compression, reduction_of

_DISTRIBUTE = "$npu_device.distribute"
#: A second ``open`` gives the same handle.
_SIZE = "$npu_device.open().workers_num"
_SHARED = {
    "init": ("", "None"),
    "shutdown": ("", "None"),
    "rank": ("", "$npu_device.open().worker_id"),
    "size": ("", _SIZE),
    "local_rank": ("", 'int($os.getenv("ASCEND_DEVICE_ID", "0"))'),
}
#: For each of Horovod's functions: the parameters that matter, and the code that takes its place.
_TEMPLATES = {
    **{f"{hvd}.{name}": row for name, row in _SHARED.items() for hvd in ("hvd", "hvd.keras")},
    "hvd.broadcast_variables": (
        "variables root_rank",
        _DISTRIBUTE + ".broadcast(list({variables}), {root_rank})",
    ),
    "hvd.allgather": ("tensor", f"{_DISTRIBUTE}.hccl_ops.allgather({{tensor}}, {_SIZE})"),
}


def _reducing(function: str, keyword: str, file: SourceFile, call: SourceCall) -> cst.Call | None:
    """Port a call that reduces its first argument. `keyword` is how `function` takes a sum."""
    if (reduction := reduction_of(file, call, call.parameters[0])) is None:
        return None
    drop_compression(file, call, call.parameters[0])
    if reduction == "sum":
        call.set(keyword, cst.SimpleString('"sum"'))
    return call.with_function(file.code(f"{_DISTRIBUTE}.{function}"))


def _gradient_calls(file: SourceFile, tape: cst.Call) -> list[cst.Call]:
    """Return the calls of `tape`'s ``gradient``. Empty if it may have any other use."""
    parents = file.names.parents
    statement, calls = parents[parents[tape]], []
    for use in file.names.uses(tape) or ():
        if parents[use] is tape or (isinstance(use, cst.Attribute) and use.attr.value == "watch"):
            continue
        if not (isinstance(use, cst.Attribute) and use.attr.value == "gradient"):
            return []
        # A tape that is wrapped in one branch only must not be reduced after the branch.
        if file.line_of(use) < file.line_of(tape) or not file.is_inside(use, parents[statement]):
            return []
        calls.append(parents[use])
    return calls if all(isinstance(call, cst.Call) for call in calls) else []  # type: ignore[return-value]


def _tape(file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    """Keep the plain tape, and reduce what its ``gradient`` returns."""
    reduction, calls = reduction_of(file, call, "gradtape"), _gradient_calls(file, call.original)
    if reduction is None or not calls:
        return None
    tape = call.ported("gradtape")
    drop_compression(file, call, "gradtape")
    template = f'{_DISTRIBUTE}.all_reduce({{call}}, "{reduction}")'
    file.wrappers |= dict.fromkeys(calls, template)
    return tape


def _broadcast_callback(file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    template = _DISTRIBUTE + ".npu_callbacks.NPUBroadcastGlobalVariablesCallback({root_rank})"
    if ported := by_template(template, file, call):
        message = "On a card the adapter's callback copies nothing, so the ranks may start apart."
        remedy = "Call npu_device.distribute.broadcast(model.variables) before fit."
        file.report(call.original, message, remedy, CHANGES_RESULTS)
    return ported


def _mirrored(file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    """Use the default strategy, which has the same methods, and one replica."""
    function = call.original.func
    if not isinstance(function, cst.Attribute) or file.names.of(function.value) != "tf.distribute":
        return None
    file.replaced.add(call.original)
    file.report(
        call.original,
        "MirroredStrategy has become the default strategy, with one replica on one device.",
        "For several devices, use npu_device.distribute's shard_and_rebatch_dataset, broadcast "
        "and npu_distributed_keras_optimizer_wrapper, and start a rank for each.",
        CHANGES_RESULTS,
    )
    return file.code("{distribute}.get_strategy()", distribute=function.value.deep_clone())


def _loss_scaling(file: SourceFile, call: SourceCall) -> cst.Call:
    file.replaced.add(call.original.func)
    return call.with_function(file.code("$npu_device.train.optimizer.NpuLossScaleOptimizer"))


_optimizer = functools.partial(
    _reducing, "npu_distributed_keras_optimizer_wrapper", "reduce_reduction"
)

RULES: dict[str, Rule] = {
    **{
        name: (parameters, functools.partial(by_template, template))
        for name, (parameters, template) in _TEMPLATES.items()
    },
    "hvd.DistributedOptimizer": ("optimizer name", _optimizer),
    "hvd.keras.DistributedOptimizer": ("optimizer name", _optimizer),
    "hvd.allreduce": ("tensor average", functools.partial(_reducing, "all_reduce", "reduction")),
    "hvd.DistributedGradientTape": ("gradtape", _tape),
    "hvd.keras.callbacks.BroadcastGlobalVariablesCallback": ("root_rank", _broadcast_callback),
    "tf.distribute.MirroredStrategy": ("", _mirrored),
    "tf.keras.mixed_precision.LossScaleOptimizer": ("", _loss_scaling),
}
