"""Replaces an Estimator and its RunConfig with the adapter's, as a pair or not at all.

A stock Estimator drops an ``NPURunConfig``'s options, and an ``NPUEstimator`` takes no other. Where
the pair cannot be traced, the Estimator stays, and its config asks for the device.
"""

from __future__ import annotations

import libcst as cst

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile
from npu_bridge.convert.rules.sessions import wrap_argument

_ESTIMATOR = "model_fn model_dir config params warm_start_from"
#: The parameters of ``RunConfig`` that ``NPURunConfig`` has too.
_RUN_CONFIG = (
    "model_dir tf_random_seed save_summary_steps save_checkpoints_steps save_checkpoints_secs "
    "session_config keep_checkpoint_max keep_checkpoint_every_n_hours log_step_count_steps"
)
_TPU_ESTIMATOR = (
    "model_fn model_dir config params use_tpu train_batch_size eval_batch_size predict_batch_size "
    "batch_axis eval_on_tpu export_to_tpu"
)
_OTHERS = {
    "tf.keras.estimator.model_to_estimator": "keras_model keras_model_path custom_objects "
    "model_dir config",
    **{
        f"tf.estimator.{model}{task}": ""
        for model in ("Baseline", "BoostedTrees", "DNN", "DNNLinearCombined", "Linear")
        for task in ("Classifier", "Estimator", "Regressor")
    },
}


def _calls_taking(
    file: SourceFile, value: cst.BaseExpression, function: str, parameters: str, name: str
) -> list[SourceCall]:
    """The calls of `function` that get `value` for `name`. Empty if anything else does."""
    calls = []
    for use in file.names.uses(value) or ():
        outer = file.names.parents[use]
        if not (isinstance(use, cst.Arg) and isinstance(outer, cst.Call)):
            return []
        calls.append(SourceCall(outer, parameters))
        if file.names.of(outer.func) != function or calls[-1].given(name) is not use.value:
            return []
    return calls


def _is_paired(file: SourceFile, config: cst.BaseExpression | None) -> bool:
    if not isinstance(config, cst.Call) or file.names.of(config.func) != "tf.estimator.RunConfig":
        return False
    call = SourceCall(config, _RUN_CONFIG)
    estimators = _calls_taking(file, config, "tf.estimator.Estimator", _ESTIMATOR, "config")
    return (
        set(call.keywords) <= set(_RUN_CONFIG.split())
        and bool(estimators)
        and all(
            _can_be_replaced(file, each) and file.names.value(each.given("config")) is config
            for each in estimators
        )
    )


def _can_be_replaced(file: SourceFile, estimator: SourceCall) -> bool:
    """Whether it can become an ``NPUEstimator``, which among ranks saves by rules of its own."""
    return not estimator.has_star_args and not file.uses_horovod


def _with_stock_defaults(call: SourceCall) -> None:
    if not call.given("save_summary_steps"):
        call.set("save_summary_steps", cst.Integer("100"))
    if not (call.given("save_checkpoints_steps") or call.given("save_checkpoints_secs")):
        call.set("save_checkpoints_secs", cst.Integer("600"))


def _run_config(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if not _is_paired(file, call.original):
        return None
    call.name_arguments()
    _with_stock_defaults(call)
    return call.with_function(file.code("$NPURunConfig"))


def _estimator(file: SourceFile, call: SourceCall) -> cst.Call | None:
    config = call.given("config")
    if config is None and _can_be_replaced(file, call):
        fresh = SourceCall(cst.ensure_type(file.code("$NPURunConfig()"), cst.Call), "")
        _with_stock_defaults(fresh)
        call.set("config", fresh.node)
    elif call.has_star_args or not (
        _is_paired(file, file.names.value(config)) or file.names.of(config) == "npu.NPURunConfig()"
    ):
        return _wrap_config(file, call)
    call.name_arguments(first=4)
    return call.with_function(file.code("$NPUEstimator"))


def _wrap_config(file: SourceFile, call: SourceCall) -> cst.Call | None:
    return wrap_argument(file, call, "config", "npu_run_config_init")


def _tpu_estimator(file: SourceFile, call: SourceCall) -> cst.Call:
    """Turn the TPU off. That leaves a plain Estimator, which still passes the batch sizes on."""
    _wrap_config(file, call)
    for switch in ("use_tpu", "eval_on_tpu", "export_to_tpu"):
        if call.given(switch) or not call.has_star_args:
            call.set(switch, cst.Name("False"))
    if call.has_star_args and not call.given("use_tpu"):
        file.report(call.original, "use_tpu may be hidden behind * or **.", "Pass use_tpu=False.")
    return call.node


def _tpu_resolver(file: SourceFile, call: SourceCall) -> cst.Name | None:
    if _calls_taking(file, call.original, "tf.estimator.tpu.RunConfig", "", "cluster"):
        return cst.Name("None")
    file.report(
        call.original, "This looks for a TPU over the network.", "Remove it, with its uses."
    )
    return None


def _cross_shard(file: SourceFile, call: SourceCall) -> cst.Call | None:
    if call.keywords != ["opt"]:
        remedy = "Use NPUDistributedOptimizer, which takes the mean over all ranks."
        file.report(call.original, "CrossShardOptimizer has arguments that only a TPU has.", remedy)
        return None
    call.keep_only("opt")
    return call.with_function(file.code("$NPUDistributedOptimizer"))


RULES: dict[str, Rule] = {
    "tf.estimator.Estimator": (_ESTIMATOR, _estimator),
    "tf.estimator.RunConfig": (_RUN_CONFIG, _run_config),
    **{name: (parameters, _wrap_config) for name, parameters in _OTHERS.items()},
    "tf.estimator.tpu.TPUEstimator": (_TPU_ESTIMATOR, _tpu_estimator),
    "tf.estimator.tpu.CrossShardOptimizer": ("opt", _cross_shard),
    "tf.distribute.cluster_resolver.TPUClusterResolver": ("", _tpu_resolver),
}
