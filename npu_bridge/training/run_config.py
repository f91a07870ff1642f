"""`NPURunConfig`: Estimator's run configuration, with the NPU's options."""

from __future__ import annotations

import inspect
import math
import numbers
import os
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.diagnostics import checking_options
from npu_bridge.base.messages import must_be, show, suggestion, suggests_keywords
from npu_bridge.options import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    MemoryConfig,
    Options,
    ProfilingConfig,
    check_checkpoint_interval,
    job_variables,
)
from npu_bridge.options.groups import OptionGroup, group_values
from npu_bridge.options.rules import is_integer
from npu_bridge.options.table import KEYWORDS

_Path = str | os.PathLike[str]

_DEFAULT_CHECKPOINT_STEPS = 100
_GROUPS: dict[str, type[OptionGroup]] = {
    "profiling_config": ProfilingConfig,
    "dump_config": DumpConfig,
    "dynamic_input_config": DynamicInputConfig,
    "memory_config": MemoryConfig,
    "experimental_config": ExperimentalConfig,
}
# The arguments that this class keeps, each as `_name`. The others go to RunConfig.
_NPU_ARGUMENTS = (*KEYWORDS, *_GROUPS, "horovod_mode", "distribute")
_BASE_ARGUMENTS = tuple(inspect.signature(tf.estimator.RunConfig.__init__).parameters)[1:]
_COUNTS_FROM_ZERO = (
    "save_summary_steps",
    "save_checkpoints_steps",
    "save_checkpoints_secs",
    "keep_checkpoint_max",
)
_COUNTS_ABOVE_ZERO = ("keep_checkpoint_every_n_hours", "log_step_count_steps")


class NPURunConfig(tf.estimator.RunConfig):
    """A `tf.estimator.RunConfig` with the NPU's options, all checked on construction.

    `iterations_per_loop` is the number of training steps that one ``Session.run`` takes. With
    neither checkpoint interval, a checkpoint is saved every 100 steps; 0 turns saving off.
    `save_checkpoints_secs` is refused in a job of several devices. docs/options.md gives each
    option's values, and says whether it is emulated.

    Each NPU argument is also an attribute, which may be assigned. `npu_options` follows it.
    """

    iterations_per_loop: int
    graph_run_mode: int
    mix_compile_mode: bool
    enable_data_pre_proc: bool
    is_tailing_optimization: bool
    horovod_mode: bool

    # Spelled out for editors. A test keeps it equal to the table.
    @checking_options()
    @suggests_keywords
    def __init__(
        self,
        iterations_per_loop: int = 1,
        profiling_config: ProfilingConfig | None = None,
        model_dir: _Path | None = None,
        tf_random_seed: int | None = None,
        save_summary_steps: float | None = 0,
        save_checkpoints_steps: float | None = None,
        save_checkpoints_secs: float | None = None,
        *,
        session_config: tf.ConfigProto | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float | None = 10000,
        log_step_count_steps: float | None = 100,
        distribute: Any = None,
        enable_data_pre_proc: bool = True,
        precision_mode: str | None = None,
        enable_reduce_precision: bool = False,
        variable_format_optimize: bool | None = None,
        mix_compile_mode: bool = False,
        hcom_parallel: bool = True,
        graph_memory_max_size: int | str | None = None,
        variable_memory_max_size: int | str | None = None,
        dump_config: DumpConfig | None = None,
        stream_max_parallel_num: str | None = None,
        is_tailing_optimization: bool = False,
        horovod_mode: bool = False,
        graph_run_mode: int = 1,
        op_debug_level: int | None = None,
        enable_scope_fusion_passes: str | None = None,
        enable_exception_dump: int = 2,
        op_select_implmode: str | None = None,
        optypelist_for_implmode: str | None = None,
        dynamic_input_config: DynamicInputConfig | None = None,
        aoe_mode: str | None = None,
        work_path: _Path | None = None,
        buffer_optimize: str = "l2_optimize",
        enable_small_channel: int = 0,
        fusion_switch_file: _Path | None = None,
        enable_compress_weight: bool = False,
        compress_weight_conf: _Path | None = None,
        op_compiler_cache_mode: str | None = None,
        op_compiler_cache_dir: _Path | None = None,
        debug_dir: _Path | None = None,
        hcom_multi_mode: bool = False,
        dynamic_input: bool | None = None,
        dynamic_graph_execute_mode: str = "dynamic_execute",
        dynamic_inputs_shape_range: str | None = None,
        train_distribute: Any = None,
        eval_distribute: Any = None,
        local_rank_id: int | None = None,
        local_device_list: str | None = None,
        session_device_id: int | None = None,
        distribute_config: _Path | None = None,
        modify_mixlist: _Path | None = None,
        op_precision_mode: _Path | None = None,
        device_type: str = "default_device_type",
        soc_config: str | None = None,
        hccl_timeout: int | None = None,
        op_wait_timeout: int | None = None,
        op_execute_timeout: int | None = None,
        HCCL_algorithm: str | None = None,
        customize_dtypes: _Path | None = None,
        op_debug_config: _Path | None = None,
        memory_config: MemoryConfig | None = None,
        experimental_config: ExperimentalConfig | None = None,
        topo_sorting_mode: int | None = None,
        aoe_config_file: _Path | None = None,
        insert_op_file: _Path | None = None,
        stream_sync_timeout: int = -1,
        event_sync_timeout: int = -1,
        external_weight: bool = False,
        es_cluster_config: _Path | None = None,
        deterministic: int = 0,
        frozen_variable: bool = False,
        variable_placement: str = "Device",
        jit_compile: str = "auto",
        precision_mode_v2: str | None = None,
        ac_parallel_enable: str | None = None,
        auto_tune_mode: str | None = None,
        mstune_mode: str | None = None,
        op_tune_mode: str | None = None,
    ) -> None:
        arguments = dict(locals())
        del arguments["self"], arguments["__class__"]
        if save_checkpoints_steps is None and save_checkpoints_secs is None:
            arguments["save_checkpoints_steps"] = _DEFAULT_CHECKPOINT_STEPS
        npu_arguments, base_arguments = _check_and_split(arguments)
        self._store(npu_arguments)
        super().__init__(**_with_strategy(distribute, base_arguments))

    @property
    @checking_options()
    def npu_options(self) -> Options:
        """The NPU's options as they are now, checked."""
        return self._build_options()

    @checking_options()
    def replace(self, **kwargs: Any) -> NPURunConfig:
        """Return a copy with new values for some of RunConfig's properties or the NPU's options."""
        known = [*_NPU_ARGUMENTS, *_BASE_ARGUMENTS]
        for name in kwargs:
            if name not in known:
                raise ValueError(
                    f"Replacing {show(name)} is not supported.{suggestion(name, known)}"
                )
        npu_arguments, base_arguments = _check_and_split(kwargs)
        config = super().replace(**_with_strategy(kwargs.get("distribute"), base_arguments))
        config._store(npu_arguments)  # noqa: SLF001
        check_checkpoint_interval(config.save_checkpoints_secs)
        return config

    def _store(self, npu_arguments: dict[str, Any]) -> None:
        for name, value in npu_arguments.items():
            setattr(self, f"_{name}", value)
        _check_cluster(self._distribute, self._build_options().mix_compile_mode)

    def _build_options(self) -> Options:
        values = {name: getattr(self, f"_{name}") for name in KEYWORDS}
        for name, expected in _GROUPS.items():
            values |= group_values(name, getattr(self, f"_{name}"), expected)
        options = Options(**values)
        if options.mix_compile_mode and options.iterations_per_loop != 1:
            rule = "1 when mix_compile_mode is True"
            raise ValueError(must_be("iterations_per_loop", rule, options.iterations_per_loop))
        return options


def _attribute(name: str) -> property:
    def get(config: NPURunConfig) -> Any:
        return getattr(config, f"_{name}")

    @checking_options()
    def assign(config: NPURunConfig, value: object) -> None:
        setattr(config, f"_{name}", _check(name, value))

    return property(get, assign, doc=KEYWORDS[name].meaning if name in KEYWORDS else None)


for _name in _NPU_ARGUMENTS:
    setattr(NPURunConfig, _name, _attribute(_name))


def _check_and_split(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the checked arguments that are the NPU's, and those that are RunConfig's."""
    base = {name: _check(name, value) for name, value in arguments.items()}
    npu = {name: base.pop(name) for name in _NPU_ARGUMENTS if name in base}
    steps, secs = base.get("save_checkpoints_steps"), base.get("save_checkpoints_secs")
    check_checkpoint_interval(secs)
    if steps is not None and secs is not None:
        raise ValueError(
            "save_checkpoints_steps and save_checkpoints_secs cannot both be set. "
            f"Received: {show(steps)} and {show(secs)}"
        )
    return npu, base


def _check(name: str, value: Any) -> Any:
    """Check one argument by itself. Return it as given, but a NumPy integer as an int."""
    if is_integer(value):
        value = int(value)
    if name in KEYWORDS:
        KEYWORDS[name].check(name, value)
    elif name in _GROUPS:
        group_values(name, value, _GROUPS[name])
    elif name == "horovod_mode":
        if not isinstance(value, bool):
            raise ValueError(must_be(name, "True or False", value))
    elif value is not None:
        _check_base_argument(name, value)
    return value


def _check_base_argument(name: str, value: Any) -> None:
    """Check one of RunConfig's arguments by its rules. Its own errors leave the value out."""
    if name in _COUNTS_FROM_ZERO + _COUNTS_ABOVE_ZERO:
        allows_zero = name in _COUNTS_FROM_ZERO
        rule = "None or a number " + (">= 0" if allows_zero else "> 0")
        if not isinstance(value, numbers.Real):
            raise TypeError(must_be(name, rule, value))
        if math.isnan(value) or value < 0 or (value == 0 and not allows_zero):
            raise ValueError(must_be(name, rule, value))
    elif name == "tf_random_seed" and not isinstance(value, int):
        raise ValueError(must_be(name, "None or an integer", value))
    elif name == "session_config" and not isinstance(value, tf.ConfigProto):
        raise ValueError(must_be(name, "None or a ConfigProto", value))
    elif name == "model_dir" and not (isinstance(value, str | bytes | os.PathLike) and value):
        raise ValueError(must_be(name, "None or a path that is not empty", value))
    elif name in ("train_distribute", "eval_distribute") and not hasattr(value, "scope"):
        raise TypeError(must_be(name, "None or a tf.distribute strategy", value))


def _is_parameter_server(distribute: object) -> bool:
    # By name, because TensorFlow has several such classes with no common base of their own.
    return any("ParameterServerStrategy" in base.__name__ for base in type(distribute).__mro__)


def _with_strategy(distribute: object, base: dict[str, Any]) -> dict[str, Any]:
    """Make `distribute` the default strategy for training and evaluation."""
    if distribute is None or _is_parameter_server(distribute):  # Estimator handles those itself.
        return base
    if not hasattr(distribute, "scope"):
        raise TypeError(must_be("distribute", "None or a tf.distribute strategy", distribute))
    return base | {
        name: base.get(name) or distribute for name in ("train_distribute", "eval_distribute")
    }


def _check_cluster(distribute: object, mix_compile_mode: bool) -> None:
    has_cluster = job_variables.has_cluster()
    if _is_parameter_server(distribute) != has_cluster:
        rule = "a ParameterServerStrategy exactly when TF_CONFIG has a cluster, and it has " + (
            "one" if has_cluster else "none"
        )
        raise ValueError(must_be("distribute", rule, distribute))
    if has_cluster and not mix_compile_mode:
        raise ValueError(must_be("mix_compile_mode", "True when TF_CONFIG has a cluster", False))
