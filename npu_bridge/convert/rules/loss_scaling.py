"""Loss scaling must heed the device's overflow flag, since an overflow there gives no inf."""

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


def _manager(name: str, file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call:
    return node.with_changes(func=file.code(f"${name}"))


def _finished(file: SourceFile, call: SourceCall) -> cst.Call:
    if file.uses_horovod:
        call.set("is_distributed", file.code("$get_npu_rank_size() > 1"))
    return call.to(file.code("$NPULossScaleOptimizer"))


def _contrib_optimizer(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call:
    return _finished(file, SourceCall(original, "opt loss_scale_manager", node))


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
    takers = [file.names.parents[use] for use in file.names.uses(scale) or ()]
    return (
        bool(takers)
        and not SourceCall(scale, "").is_opaque
        and all(
            isinstance(taker, cst.Call)
            and file.names.of(taker.func) in _OPTIMIZERS
            and file.names.value(SourceCall(taker, "opt loss_scale").given("loss_scale")) is scale
            for taker in takers
        )
    )


def _loss_scale(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.BaseExpression | None:
    if not _serves_only_optimizers(file, original):
        return None
    if file.names.of(original.func) == _DYNAMIC:
        return _exponential(file, SourceCall(original, " ".join(_DEFAULTS), node))
    call = SourceCall(original, "loss_scale_value", node)
    call.keep_only("loss_scale_value")
    return call.to(file.code("$FixedLossScaleManager"))


def _optimizer(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call | None:
    call = SourceCall(original, "opt loss_scale", node)
    scale = file.names.value(call.given("loss_scale"))
    is_dynamic = isinstance(scale, cst.SimpleString) and scale.raw_value == "dynamic"
    manager = None
    if call.is_opaque or not call.given("opt"):
        pass
    elif scale is None or is_dynamic:
        manager = _exponential(file)
    elif matchers.matches(scale, _NUMBER):
        manager = file.code("$FixedLossScaleManager({scale})", scale=call.ported("loss_scale"))
    elif _serves_only_optimizers(file, scale):
        manager = call.ported("loss_scale")
    if manager is None:
        file.tell(
            original,
            "This loss scale is known only when the script runs. As it is, it never sees an "
            "overflow on the device, where values saturate.",
            "Use NPULossScaleOptimizer, with a FixedLossScaleManager or an "
            "ExponentialUpdateLossScaleManager.",
        )
        return None

    message = "Unlike TensorFlow's, the adapter's loss scaling does not count a skipped step."
    file.tell(
        original, message, "None, unless a schedule must follow the batches.", CHANGES_RESULTS
    )
    if file.names.of(original.func) == _REWRITE:
        message = "The loss scaling is ported, but mixed precision has not been turned on."
        remedy = "Set the option precision_mode to allow_mix_precision, and run npu-bridge check."
        file.tell(original, message, remedy, CHANGES_RESULTS)
    ported = file.code("_({opt}, {manager})", opt=call.ported("opt"), manager=manager)
    return _finished(file, SourceCall(cst.ensure_type(ported, cst.Call), "opt loss_scale_manager"))


RULES: dict[str, Rule] = {
    **{
        f"{_CONTRIB}.{name}": functools.partial(_manager, name)
        for name in ("FixedLossScaleManager", "ExponentialUpdateLossScaleManager")
    },
    f"{_CONTRIB}.LossScaleOptimizer": _contrib_optimizer,
    **dict.fromkeys((_FIXED, _DYNAMIC), _loss_scale),
    **dict.fromkeys(_OPTIMIZERS, _optimizer),
}
