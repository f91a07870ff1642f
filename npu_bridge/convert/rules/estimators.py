"""An Estimator and its RunConfig become the adapter's, as a pair or not at all.

A stock Estimator drops an ``NPURunConfig``'s options, and an ``NPUEstimator`` takes no other. Where
the pair is not in plain sight, the Estimator stays, and its config asks for the device.
"""

from __future__ import annotations

import functools

import libcst as cst

from npu_bridge.convert.calls import Rule, SourceCall, SourceFile
from npu_bridge.convert.rules.sessions import through

_ESTIMATOR = "model_fn model_dir config params warm_start_from"
#: Those that ``NPURunConfig`` has too.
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


def _takers(
    file: SourceFile, value: cst.BaseExpression, function: str, parameters: str, name: str
) -> list[SourceCall]:
    """The calls of `function` that get `value` for `name`. Empty if anything else does."""
    calls = []
    for use in file.names.uses(value) or ():
        taker = file.names.parents[use]
        if not (isinstance(use, cst.Arg) and isinstance(taker, cst.Call)):
            return []
        calls.append(SourceCall(taker, parameters))
        if file.names.of(taker.func) != function or calls[-1].given(name) is not use.value:
            return []
    return calls


def _is_paired(file: SourceFile, config: cst.BaseExpression | None) -> bool:
    if not isinstance(config, cst.Call) or file.names.of(config.func) != "tf.estimator.RunConfig":
        return False
    call = SourceCall(config, _RUN_CONFIG)
    estimators = _takers(file, config, "tf.estimator.Estimator", _ESTIMATOR, "config")
    return (
        set(call.keywords) <= set(_RUN_CONFIG.split())
        and bool(estimators)
        and all(
            _is_plain(file, each) and file.names.value(each.given("config")) is config
            for each in estimators
        )
    )


def _is_plain(file: SourceFile, estimator: SourceCall) -> bool:
    """Among ranks, the adapter's Estimator saves and broadcasts by rules of its own."""
    return not estimator.is_opaque and not file.uses_horovod


def _with_stock_defaults(call: SourceCall) -> None:
    if not call.given("save_summary_steps"):
        call.set("save_summary_steps", cst.Integer("100"))
    if not (call.given("save_checkpoints_steps") or call.given("save_checkpoints_secs")):
        call.set("save_checkpoints_secs", cst.Integer("600"))


def _run_config(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call | None:
    if not _is_paired(file, original):
        return None
    call = SourceCall(original, _RUN_CONFIG, node)
    call.name_arguments()
    _with_stock_defaults(call)
    return call.to(file.code("$NPURunConfig"))


def _estimator(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call | None:
    call = SourceCall(original, _ESTIMATOR, node)
    config = call.given("config")
    if config is None and _is_plain(file, call):
        fresh = SourceCall(cst.ensure_type(file.code("$NPURunConfig()"), cst.Call), "")
        _with_stock_defaults(fresh)
        call.set("config", fresh.node)
    elif call.is_opaque or not (
        _is_paired(file, file.names.value(config)) or file.names.of(config) == "npu.NPURunConfig()"
    ):
        return through(file, call, "config", "npu_run_config_init")
    call.name_arguments(first=4)
    return call.to(file.code("$NPUEstimator"))


def _other(
    parameters: str, file: SourceFile, original: cst.Call, node: cst.Call
) -> cst.Call | None:
    return through(file, SourceCall(original, parameters, node), "config", "npu_run_config_init")


def _tpu_estimator(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call:
    """Off the TPU it is a plain Estimator, which still gives each input its batch size."""
    call = SourceCall(original, _TPU_ESTIMATOR, node)
    through(file, call, "config", "npu_run_config_init")
    for switch in ("use_tpu", "eval_on_tpu", "export_to_tpu"):
        if call.given(switch) or not call.is_opaque:
            call.set(switch, cst.Name("False"))
    if call.is_opaque and not call.given("use_tpu"):
        file.tell(original, "use_tpu may be hidden behind * or **.", "Pass use_tpu=False.")
    return call.node


def _tpu_resolver(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Name | None:
    if _takers(file, original, "tf.estimator.tpu.RunConfig", "", "cluster"):
        return cst.Name("None")
    file.tell(original, "This looks for a TPU over the network.", "Remove it, with its uses.")
    return None


def _cross_shard(file: SourceFile, original: cst.Call, node: cst.Call) -> cst.Call | None:
    call = SourceCall(original, "opt", node)
    if call.keywords != ["opt"]:
        remedy = "Use NPUDistributedOptimizer, which takes the mean over all ranks."
        file.tell(original, "CrossShardOptimizer has arguments that only a TPU has.", remedy)
        return None
    call.keep_only("opt")
    return call.to(file.code("$NPUDistributedOptimizer"))


RULES: dict[str, Rule] = {
    "tf.estimator.Estimator": _estimator,
    "tf.estimator.RunConfig": _run_config,
    **{name: functools.partial(_other, parameters) for name, parameters in _OTHERS.items()},
    "tf.estimator.tpu.TPUEstimator": _tpu_estimator,
    "tf.estimator.tpu.CrossShardOptimizer": _cross_shard,
    "tf.distribute.cluster_resolver.TPUClusterResolver": _tpu_resolver,
}
