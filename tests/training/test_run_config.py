import copy
import inspect
import json
import pickle
import pydoc

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.estimator.npu.npu_config import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    MemoryConfig,
    NPURunConfig,
    ProfilingConfig,
)
from npu_bridge.options import Options
from npu_bridge.options.table import KEYWORDS

PARAMETERS = inspect.signature(NPURunConfig).parameters


def test_the_signature_matches_the_table():
    others = PARAMETERS.keys() - inspect.signature(tf.estimator.RunConfig).parameters.keys()
    groups = {"profiling", "dump", "dynamic_input", "memory", "experimental"}
    assert others == {*KEYWORDS, "distribute", "horovod_mode", *(f"{g}_config" for g in groups)}
    assert len(PARAMETERS) == 76 + 3  # The December 2023 release, and three older keywords.
    defaults = {name: PARAMETERS[name].default for name in KEYWORDS}
    differences = {name for name, spec in KEYWORDS.items() if defaults[name] != spec.default}
    assert differences == {"enable_data_pre_proc", "dynamic_input"}
    assert NPURunConfig().npu_options == Options(enable_data_pre_proc=True)


def test_help_shows_every_keyword():
    text = pydoc.plain(pydoc.render_doc(NPURunConfig.__init__))
    assert [name for name in PARAMETERS if f"{name}:" not in text] == []


def test_the_first_seven_go_by_position(tmp_path):
    config = NPURunConfig(np.int64(10), ProfilingConfig(True), tmp_path, np.int32(7), 5, None, 60)
    assert isinstance(config, tf.estimator.RunConfig)
    assert type(config.iterations_per_loop) is int
    assert (config.iterations_per_loop, config.npu_options.profiling_mode) == (10, True)
    assert (config.model_dir, config.tf_random_seed) == (str(tmp_path), 7)
    assert (config.save_summary_steps, config.save_checkpoints_secs) == (5, 60)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, (100, None)),
        ({"save_checkpoints_steps": 0}, (0, None)),
        ({"save_checkpoints_secs": 1e9}, (None, 1e9)),
    ],
)
def test_checkpoint_intervals(arguments, expected):
    config = NPURunConfig(**arguments)
    assert (config.save_checkpoints_steps, config.save_checkpoints_secs) == expected


def test_values_that_real_scripts_pass(warnings_logged):
    config = NPURunConfig(
        save_summary_steps=1e9,
        log_step_count_steps=None,
        keep_checkpoint_max=0,
        keep_checkpoint_every_n_hours=1e6,
        precision_mode=None,
        auto_tune_mode="",
        dynamic_input=1,
        graph_memory_max_size=str(24 * 2**30),
        variable_memory_max_size=7 * 2**30,
        profiling_config=ProfilingConfig(enable_profiling=False, profiling_options=None),
        dump_config=DumpConfig(enable_dump=False, dump_path=None, dump_step="", dump_mode=None),
    )
    assert config.npu_options.changed() == {
        "enable_data_pre_proc": True,
        "dynamic_input": True,
        "graph_memory_max_size": 24 * 2**30,
        "variable_memory_max_size": 7 * 2**30,
    }
    assert warnings_logged == []


@pytest.mark.parametrize(
    ("name", "values", "error"),
    [
        ("iterations_per_loop", [True, np.True_, 10.0, "10", None], TypeError),
        ("iterations_per_loop", [0, -1], ValueError),
        ("graph_run_mode", ["1", None], TypeError),
        ("graph_run_mode", [2, -1], ValueError),
        ("enable_exception_dump", ["1"], TypeError),
        ("enable_exception_dump", [-1], ValueError),
        ("mix_compile_mode", [1, None], TypeError),
        ("jit_compile", [True], TypeError),
        ("horovod_mode", [1, None], ValueError),
        ("precision_mode", ["mix"], ValueError),
        ("dynamic_graph_execute_mode", ["lazy"], ValueError),
        ("profiling_config", [{}, MemoryConfig()], ValueError),
        ("dump_config", [True], ValueError),
        ("dynamic_input_config", ["a"], ValueError),
        ("memory_config", [0], ValueError),
        ("experimental_config", [{}], ValueError),
        ("save_checkpoints_steps", [-1, float("nan")], ValueError),
        ("save_checkpoints_secs", ["600"], TypeError),
        ("log_step_count_steps", [0], ValueError),
        ("tf_random_seed", [1.5], ValueError),
        ("session_config", [{}], ValueError),
        ("model_dir", ["", 5], ValueError),
        ("train_distribute", ["mirrored"], TypeError),
    ],
)
@pytest.mark.parametrize("make", [NPURunConfig, NPURunConfig().replace], ids=["init", "replace"])
def test_an_error_names_the_argument_the_rule_and_the_value(make, name, values, error):
    for value in values:
        with pytest.raises(error) as caught:
            make(**{name: value})
        assert str(caught.value).startswith(f"{name} must be ")
        assert f"Received: {value!r}" in str(caught.value)


def test_arguments_that_exclude_each_other():
    with pytest.raises(ValueError, match=r"1 when mix_compile_mode.*10"):
        NPURunConfig(iterations_per_loop=10, mix_compile_mode=True)
    with pytest.raises(ValueError, match=r"cannot both be set.*5 and 60"):
        NPURunConfig(save_checkpoints_steps=5, save_checkpoints_secs=60)


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(TypeError, match="Did you mean 'iterations_per_loop'"):
        NPURunConfig(iteration_per_loop=10)
    with pytest.raises(ValueError, match="Did you mean 'HCCL_algorithm'"):
        NPURunConfig().replace(hccl_algorithm="ring")


def test_several_devices_cannot_save_by_the_clock(monkeypatch):
    by_clock = NPURunConfig(save_checkpoints_secs=60)
    monkeypatch.setenv("RANK_SIZE", "8")
    for make in (
        lambda: NPURunConfig(save_checkpoints_secs=60),
        lambda: NPURunConfig().replace(save_checkpoints_secs=60),
        lambda: by_clock.replace(tf_random_seed=1),
    ):
        with pytest.raises(ValueError, match=r"different steps.*save_checkpoints_steps"):
            make()
    assert NPURunConfig(save_checkpoints_secs=0).save_checkpoints_secs == 0
    assert by_clock.replace(save_checkpoints_steps=5).save_checkpoints_secs is None


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda config: pickle.loads(pickle.dumps(config)),
        lambda config: config.replace(tf_random_seed=1),
        lambda config: tf.estimator.RunConfig.replace(config, model_dir="elsewhere"),
    ],
)
def test_copies_keep_the_options(duplicate, tmp_path):
    config = NPURunConfig(
        iterations_per_loop=10,
        session_config=tf.ConfigProto(allow_soft_placement=True),
        horovod_mode=True,
        profiling_config=ProfilingConfig(True, {"output": tmp_path}),
        dump_config=DumpConfig(True, tmp_path),
        dynamic_input_config=DynamicInputConfig("a:-1", "1;2", 1),
        memory_config=MemoryConfig(1),
        experimental_config=ExperimentalConfig(enable_graph_parallel=True),
    )
    assert len(config.npu_options.changed()) == 11
    twin = duplicate(config)
    assert (type(twin), twin.npu_options) == (NPURunConfig, config.npu_options)
    assert twin.horovod_mode and twin.session_config.allow_soft_placement


def test_replace_takes_npu_options_and_leaves_the_original():
    config = NPURunConfig(iterations_per_loop=10)
    changed = config.replace(iterations_per_loop=1, mix_compile_mode=True, protocol="grpc")
    assert (changed.npu_options.mix_compile_mode, changed.protocol) == (True, "grpc")
    with pytest.raises(ValueError, match="mix_compile_mode"):
        config.replace(mix_compile_mode=True)
    assert (config.iterations_per_loop, config.mix_compile_mode) == (10, False)


def test_options_follow_assigned_attributes():
    class Subclass(NPURunConfig):
        def __init__(self, extra, **kwargs):
            super().__init__(**kwargs)
            self.extra = (extra, self._precision_mode)

    config = Subclass(1, precision_mode="force_fp16").replace(tf_random_seed=1)
    assert config.extra == (1, "force_fp16")
    config.iterations_per_loop = 5
    config._precision_mode = "force_fp32"
    with pytest.raises(ValueError, match="iterations_per_loop"):
        config.iterations_per_loop = 0
    options = config.npu_options
    assert (options.iterations_per_loop, options.precision_mode) == (5, "force_fp32")


def test_a_cluster_needs_a_parameter_server_strategy_and_the_reverse(monkeypatch):
    class ParameterServerStrategy:
        pass

    with pytest.raises(ValueError, match=r"distribute must be .* has none"):
        NPURunConfig(distribute=ParameterServerStrategy())
    cluster = {"cluster": {"chief": ["localhost:0"]}, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with pytest.raises(ValueError, match=r"distribute must be .* has one"):
        NPURunConfig(mix_compile_mode=True)
    with pytest.raises(ValueError, match="mix_compile_mode must be True"):
        NPURunConfig(distribute=ParameterServerStrategy())
    assert NPURunConfig(distribute=ParameterServerStrategy(), mix_compile_mode=True).is_chief
