"""The table of options. Each is declared here, once, under its ``parameter_map`` key.

One that is declared with `option`, and not with `emulated`, has no effect on a CPU.
"""

from __future__ import annotations

import dataclasses

from npu_bridge.options import formats
from npu_bridge.options.declaration import declarations, emulated, option
from npu_bridge.options.rules import (
    ByteCount,
    Choice,
    Flag,
    InputFile,
    Integer,
    IntegerFlag,
    Path,
    Text,
)

_PRECISION_MODES = Choice(
    "allow_mix_precision",
    "allow_mix_precision_fp16",
    "allow_mix_precision_bf16",
    "allow_fp32_to_fp16",
    "allow_fp32_to_bf16",
    "force_fp16",
    "force_fp32",
    "cube_fp16in_fp32out",
    "must_keep_origin_dtype",
)
_PRECISION_MODES_V2 = Choice(
    "fp16", "origin", "cube_fp16in_fp32out", "mixed_float16", "mixed_bfloat16"
)
_KERNEL_PREFERENCES = Choice(
    "high_precision", "high_performance", "high_precision_for_all", "high_performance_for_all"
)
_AUTO_OR_MANUAL = Choice("auto", "manual")
_DYNAMIC = ("dynamic_input",)
_DUMP = ("enable_dump",)
_ANY_DUMP = ("enable_dump", "enable_dump_debug")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class _Keywords:
    """The options that are also keywords of `NPURunConfig`."""

    iterations_per_loop: int = emulated(
        1, Integer(1), "Training steps in each `Session.run`", nullable=False
    )
    graph_run_mode: int = emulated(
        1,
        Integer(0, 1),
        "1 for training, 0 for inference: `check` assumes that mode's default precision",
        nullable=False,
    )
    session_device_id: int | None = emulated(
        None, Integer(), "The device to use, whatever the environment says"
    )
    variable_placement: str = emulated(
        "Device", Choice("Device", "Host"), "Where the variables are stored"
    )

    # Precision
    precision_mode: str | None = emulated(
        None, _PRECISION_MODES, "Which float32 ops run in 16 bits"
    )
    precision_mode_v2: str | None = emulated(
        None, _PRECISION_MODES_V2, "Newer names for `precision_mode`'s values"
    )
    modify_mixlist: str | None = emulated(
        None, InputFile(), "Moves op types between mixed precision lists"
    )
    customize_dtypes: str | None = emulated(None, InputFile(), "Sets the data types of chosen ops")
    op_precision_mode: str | None = option(
        None, InputFile(), "Chooses fast or exact kernels, op by op"
    )
    op_select_implmode: str | None = option(None, _KERNEL_PREFERENCES, "Fast or exact kernels")
    optypelist_for_implmode: str | None = option(None, Text(), "Op types for op_select_implmode")
    enable_reduce_precision: bool = option(False, Flag(), "Ignored, also by a card")
    deterministic: int = emulated(0, IntegerFlag(), "Makes results repeat exactly")

    # Memory and shapes
    graph_memory_max_size: int | None = emulated(None, ByteCount(), "Memory limit for activations")
    variable_memory_max_size: int | None = emulated(None, ByteCount(), "Memory limit for variables")
    dynamic_input: bool = emulated(False, Flag(), "Input shapes may change between runs")
    dynamic_graph_execute_mode: str = option(
        "dynamic_execute",
        Choice("dynamic_execute", "lazy_recompile"),
        "Compiles once for a range of shapes, or again for each shape",
        only_with=_DYNAMIC,
    )
    dynamic_inputs_shape_range: str | None = emulated(
        None, formats.SHAPE_RANGES, "Bounds of the changing dimensions", only_with=_DYNAMIC
    )

    # Collectives and time limits
    hccl_timeout: int | None = emulated(None, Integer(), "Seconds a collective may wait")
    hcom_parallel: bool = option(True, Flag(), "Overlaps collectives with computation")
    hcom_multi_mode: bool = option(False, Flag(), "A mode of the collective library")
    HCCL_algorithm: str | None = option(None, Text(), "The algorithm of collectives")
    is_tailing_optimization: bool = option(False, Flag(), "Speeds up the last gradient transfer")
    local_rank_id: int | None = option(None, Integer(0, 7), "This process's rank on its server")
    local_device_list: str | None = option(None, formats.DEVICE_LIST, "This server's devices")
    es_cluster_config: str | None = option(None, InputFile(), "The embedding service's cluster")
    op_wait_timeout: int | None = option(None, Integer(), "Seconds an op may wait to start")
    op_execute_timeout: int | None = option(None, Integer(), "Seconds an op may run")
    stream_sync_timeout: int = option(-1, Integer(-1), "Milliseconds to wait for a stream")
    event_sync_timeout: int = option(-1, Integer(-1), "Milliseconds to wait for an event")

    # Compilation
    enable_data_pre_proc: bool = option(False, Flag(), "Streams batches to the device")
    mix_compile_mode: bool = option(
        False, Flag(exact=True), "Leaves ops that the device lacks on the host", nullable=False
    )
    jit_compile: str = option(
        "auto",
        Choice("auto", "true", "false"),
        "Compiles kernels, or uses prebuilt ones",
        nullable=False,
    )
    variable_format_optimize: bool | None = option(None, Flag(), "Device layout for variables")
    stream_max_parallel_num: str | None = option(
        None, formats.ENGINE_STREAMS, "Streams for each compute engine"
    )
    ac_parallel_enable: str | None = option(None, Choice("0", "1"), "Lets compute engines overlap")
    buffer_optimize: str = option(
        "l2_optimize", Choice("l2_optimize", "off_optimize"), "Use of the on-chip cache"
    )
    enable_small_channel: int = option(0, IntegerFlag(), "Faster convolutions of few channels")
    enable_scope_fusion_passes: str | None = option(None, Text(), "Extra scope fusion rules")
    fusion_switch_file: str | None = option(None, InputFile(), "Turns fusion rules on or off")
    enable_compress_weight: bool = option(False, Flag(), "Compresses all weights")
    compress_weight_conf: str | None = option(None, InputFile(), "Lists the weights to compress")
    external_weight: bool = option(False, Flag(), "Keeps constant weights in side files")
    frozen_variable: bool = option(False, Flag(), "Treats variables as constants")
    insert_op_file: str | None = option(None, InputFile(), "Image preprocessing on the card")
    topo_sorting_mode: int | None = option(None, Integer(), "The compiler's order of nodes")
    op_compiler_cache_mode: str | None = option(
        None, Choice("enable", "disable", "force"), "Use of the kernel cache"
    )
    op_compiler_cache_dir: str | None = option(None, Path(), "Folder of the kernel cache")
    device_type: str = option("default_device_type", Text(), "Kind of device to target")
    soc_config: str | None = option(None, Text(), "Chip to compile for")

    # Kernel debugging
    enable_exception_dump: int = option(
        2, Integer(0, 2), "Saves the data of a kernel that crashes", nullable=False
    )
    op_debug_level: int | None = option(None, Integer(), "Amount of kernel debugging output")
    op_debug_config: str | None = option(None, InputFile(), "Kernel debugging switches")
    debug_dir: str | None = option(None, Path(), "Folder for kernel debugging output")

    # Tuning. The last three are from older releases.
    aoe_mode: str | None = option(None, Choice("1", "2", "4", "mdat"), "What to tune")
    aoe_config_file: str | None = option(None, InputFile(), "Limits which ops are tuned")
    work_path: str | None = option(None, Path(), "Scratch folder for tuning")
    distribute_config: str | None = option(None, InputFile(), "Tuning across machines")
    auto_tune_mode: str | None = option(None, formats.TUNERS, "Older kernel tuning")
    mstune_mode: str | None = option(None, Choice("1", "2", "3", "4"), "Older aoe_mode")
    op_tune_mode: str | None = option(None, Text(), "Older choice of op tuning")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class OptionTable(_Keywords):
    """Every option."""

    use_off_line: bool = emulated(True, Flag(), "False runs the graph on the host")

    # ProfilingConfig
    profiling_mode: bool = emulated(False, Flag(), "Turns profiling on")
    profiling_options: str | None = emulated(
        None,
        Text("a JSON object as text"),
        "What to trace, and where to write it",
        only_with=("profiling_mode",),
    )

    # DumpConfig
    enable_dump: bool = emulated(False, Flag(), "Dumps the tensors of ops to files")
    enable_dump_debug: bool = emulated(False, Flag(), "Dumps only ops that overflow")
    dump_path: str | None = emulated(None, Path(), "Folder for dumps", only_with=_ANY_DUMP)
    dump_step: str | None = emulated(None, formats.DUMP_STEPS, "Steps to dump", only_with=_DUMP)
    dump_mode: str = emulated(
        "output",
        Choice("input", "output", "all"),
        "Whether to dump an op's inputs or outputs",
        only_with=_DUMP,
    )
    dump_debug_mode: str = emulated(
        "all",
        Choice("aicore_overflow", "atomic_overflow", "all"),
        "Kind of overflow to catch",
        only_with=("enable_dump_debug",),
    )
    dump_data: str = emulated(
        "tensor",
        Choice("tensor", "stats"),
        "Whether to dump whole tensors or only statistics",
        only_with=_ANY_DUMP,
    )
    dump_layer: str | None = emulated(None, Text(), "Ops to dump", only_with=_ANY_DUMP)

    # DynamicInputConfig
    input_shape: str | None = emulated(None, formats.GEAR_SHAPES, "Input shapes; -1 may vary")
    dynamic_dims: str | None = emulated(
        None,
        formats.GEARS,
        "Sets of values for the -1s in `input_shape`; each set is called a gear",
    )
    dynamic_node_type: int | None = emulated(
        None, Integer(0, 1), "Whether those inputs come from a dataset (0) or placeholders (1)"
    )

    # MemoryConfig
    atomic_clean_policy: int = option(0, Integer(), "How accumulators are zeroed")
    static_memory_policy: int = option(0, Integer(), "How graph memory is allocated")
    memory_optimization_policy: str | None = option(None, Text(), "Trades speed for memory")

    # ExperimentalConfig
    experimental_logical_device_cluster_deploy_mode: str = option(
        "LB", Choice("LB", "SINGLE"), "Spreads the model over devices, or uses one"
    )
    experimental_logical_device_id: str | None = option(None, Text(), "The device for SINGLE")
    experimental_model_deploy_mode: str | None = option(None, Text(), "Deployment scheme")
    experimental_model_deploy_devicelist: str | None = option(None, Text(), "Devices to deploy on")
    experimental_accelerate_train_mode: str | None = option(
        None, formats.ACCELERATION_MODE, "Starts training in mixed precision"
    )
    enable_graph_parallel: bool = option(False, Flag(), "Splits the model over devices")
    graph_parallel_option_path: str | None = option(None, InputFile(), "How to split the model")
    graph_compiler_cache_dir: str | None = option(None, Path(), "Folder of the graph cache")
    resource_config_path: str | None = option(None, InputFile(), "Describes the hardware")
    graph_slice: str | None = option(None, _AUTO_OR_MANUAL, "Splits the graph to save memory")
    recompute: str | None = option(None, _AUTO_OR_MANUAL, "Computes ops again to save memory")

    # Only in a parameter_map. The last two are from older releases.
    graph_exec_timeout: int = option(600000, Integer(-1), "Milliseconds a graph may run")
    overflow_flag: int = option(1, IntegerFlag(), "Has kernels detect overflow")
    const_input: str | None = option(None, Text(), "Inputs to treat as constants")
    lower_functional_ops: bool = option(False, Flag(), "Turns If and While into v1 ops")
    in_out_pair: str | None = option(None, Text(), "Ranges of nodes, for `mix_compile_mode`")
    in_out_pair_flag: bool = option(True, Flag(), "Whether `in_out_pair` runs on the device")
    job: str = option("localhost", Text(), "The cluster job's name")
    task_index: int = option(0, Integer(), "This task's index in `job`")
    min_group_size: bool | None = option(None, Flag(), "Ignored, also by a card")
    fp_point: str | None = option(None, Text(), "Now a key of profiling_options")
    bp_point: str | None = option(None, Text(), "Now a key of profiling_options")


OPTIONS = declarations(OptionTable)
KEYWORDS = declarations(_Keywords)
