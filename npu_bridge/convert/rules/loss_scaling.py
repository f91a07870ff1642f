"""Replaces loss scaling with the adapter's, which reads the device's overflow flag.

An overflow on the device gives no inf, so TensorFlow's own loss scaling would miss it.
"""

from __future__ import annotations

import functools

import libcst as cst
from libcst import matchers

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile
from npu_bridge.convert.report import CHANGES_RESULTS

_CONTRIB, _TRAIN = "tf.contrib.mixed_precision", "tf.train.experimental"
_REWRITE = f"{_TRAIN}.enable_mixed_precision_graph_rewrite"
_OPTIMIZERS = (f"{_TRAIN}.MixedPrecisionLossScaleOptimizer", _REWRITE)
_FIXED, _DYNAMIC = f"{_TRAIN}.FixedLossScale", f"{_TRAIN}.DynamicLossScale"
#: The parameters of DynamicLossScale, with their defaults.
_DEFAULTS = {"initial_loss_scale": "2**15", "increment_period": "2000", "multiplier": "2.0"}
_NUMBER = matchers.Integer() | matchers.Float() | matchers.BinaryOperation()


def _manager(name: str, file: SourceFile, call: SourceCall) -> cst.Call:
    return call.with_function(file.code(f"${name}"))


def _to_npu_optimizer(file: SourceFile, call: SourceCall) -> cst.Call:
    if file.uses_horovod:
        call.set("is_distributed", file.code("$get_npu_rank_size() > 1"))
    return call.with_function(file.code("$NPULossScaleOptimizer"))


def _exponential(file: SourceFile, call: SourceCall | None = None) -> cst.BaseExpression:
    parts = {
        name: call.ported(name) if call and call.given(name) else cst.parse_expression(default)
        for name, default in _DEFAULTS.items()
    }
    divisor = parts["multiplier"].deep_clone()
    if not isinstance(divisor, cst.BaseNumber | cst.Name | cst.Attribute):
        divisor = divisor.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return file.code(
        "$ExponentialUpdateLossScaleManager({initial_loss_scale}, {increment_period}, "
        "decr_every_n_nan_or_inf=1, incr_ratio={multiplier}, decr_ratio=1 / {divisor})",
        divisor=divisor,
        **parts,
    )


def _serves_only_optimizers(file: SourceFile, scale: cst.BaseExpression | None) -> bool:
    """Whether it is a ``LossScale`` that can become a manager, which has other methods."""
    if not isinstance(scale, cst.Call) or file.names.of(scale.func) not in (_FIXED, _DYNAMIC):
        return False
    callers = [file.names.parents[use] for use in file.names.uses(scale) or ()]
    return (
        bool(callers)
        and not SourceCall(scale, "").has_star_args
        and all(
            isinstance(caller, cst.Call)
            and file.names.of(caller.func) in _OPTIMIZERS
            and file.names.value(SourceCall(caller, "opt loss_scale").given("loss_scale")) is scale
            for caller in callers
        )
    )


def _dynamic_scale(file: SourceFile, call: SourceCall) -> cst.BaseExpression | None:
    return _exponential(file, call) if _serves_only_optimizers(file, call.original) else None


def _fixed_scale(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if not _serves_only_optimizers(file, call.original):
        return None
    call.keep_only("loss_scale_value")
    return call.with_function(file.code("$FixedLossScaleManager"))


def _optimizer(file: SourceFile, call: SourceCall) -> cst.Call | None:
    scale = file.names.value(call.given("loss_scale"))
    is_dynamic = isinstance(scale, cst.SimpleString) and scale.raw_value == "dynamic"
    manager = None
    if call.has_star_args or not call.given("opt"):
        pass
    elif scale is None or is_dynamic:
        manager = _exponential(file)
    elif matchers.matches(scale, _NUMBER):
        manager = file.code("$FixedLossScaleManager({scale})", scale=call.ported("loss_scale"))
    elif _serves_only_optimizers(file, scale):
        manager = call.ported("loss_scale")
    if manager is None:
        file.report(
            call.original,
            "This loss scale is known only when the script runs. As it is, it never sees an "
            "overflow on the device, where values saturate.",
            "Use NPULossScaleOptimizer, with a FixedLossScaleManager or an "
            "ExponentialUpdateLossScaleManager.",
        )
        return None

    message = "Unlike TensorFlow's, the adapter's loss scaling does not count a skipped step."
    file.report(
        call.original, message, "None, unless a schedule must follow the batches.", CHANGES_RESULTS
    )
    if file.names.of(call.original.func) == _REWRITE:
        message = "The loss scaling is ported, but mixed precision has not been turned on."
        remedy = "Set the option precision_mode to allow_mix_precision, and run npu-bridge check."
        file.report(call.original, message, remedy, CHANGES_RESULTS)
    ported = file.code("_({opt}, {manager})", opt=call.ported("opt"), manager=manager)
    return _to_npu_optimizer(
        file, SourceCall(cst.ensure_type(ported, cst.Call), "opt loss_scale_manager")
    )


RULES: dict[str, Rule] = {
    **{
        f"{_CONTRIB}.{name}": ("", functools.partial(_manager, name))
        for name in ("FixedLossScaleManager", "ExponentialUpdateLossScaleManager")
    },
    f"{_CONTRIB}.LossScaleOptimizer": ("opt loss_scale_manager", _to_npu_optimizer),
    _FIXED: ("loss_scale_value", _fixed_scale),
    _DYNAMIC: (" ".join(_DEFAULTS), _dynamic_scale),
    **dict.fromkeys(_OPTIMIZERS, ("opt loss_scale", _optimizer)),
}
