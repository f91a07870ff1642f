import dataclasses
import json
import pathlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_bridge.options import (
    DumpConfig,
    DynamicInputConfig,
    ExperimentalConfig,
    GraphMemoryOptimizeConfig,
    MemoryConfig,
    Options,
    ProfilingConfig,
)
from npu_bridge.options.table import OPTIONS
from tests.options import docs_table

GEARS = {"input_shape": "a:-1,224,3;b:0:-1", "dynamic_dims": "1,1;8,8", "dynamic_node_type": 0}


def test_the_docs_table_is_current():
    page = docs_table.PAGE.read_text()
    assert page == docs_table.refreshed(page), "run: python -m tests.options.docs_table"


def test_a_switch_is_declared_before_the_options_it_governs():
    names = list(OPTIONS)
    for name, spec in OPTIONS.items():
        assert all(names.index(switch) < names.index(name) for switch in spec.only_with)


def test_options_are_frozen_and_equal_when_they_mean_the_same():
    plain = Options(iterations_per_loop=4, graph_memory_max_size=8, debug_dir="d")
    odd = Options(
        iterations_per_loop=np.int32(4),
        graph_memory_max_size=b"8",
        debug_dir=pathlib.Path("d"),
        hcom_parallel=1,
        precision_mode="",
        variable_placement=None,
        dump_mode="all",
    )
    assert {plain} == {odd}
    assert repr(odd) == "Options(iterations_per_loop=4, graph_memory_max_size=8, debug_dir='d')"
    with pytest.raises(dataclasses.FrozenInstanceError):
        plain.iterations_per_loop = 5


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_refuses_a_wrong_type(name):
    with pytest.raises(TypeError, match=rf"{name} must be .+\. Received: \[1\]"):
        Options(**{name: [1]})


@given(
    st.sampled_from(list(OPTIONS)),
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
)
def test_any_value_is_normalised_or_refused_by_name(name, value):
    try:
        options = Options(**{name: value})
    except (TypeError, ValueError) as error:
        assert name in str(error) or name.startswith("enable_dump")
    else:
        assert dataclasses.replace(options) == options


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("iterations_per_loop", [1, 2**63 - 1], [0, 2**63]),
        ("local_rank_id", [0, 7], [-1, 8]),
        ("enable_small_channel", [True, 1], [2]),
        (
            "graph_memory_max_size",
            ["22548578304", 2**34],
            ["lots", -1, "1.5", "2*", "9**99", "1 2", "f()*2"],
        ),
        ("dump_step", [10, "0|5|10-20", "|".join("0" * 100)], ["5-5", "0,1", "|".join("0" * 101)]),
        (
            "dynamic_inputs_shape_range",
            ["data:[-1,-1,-1, 3]", "data:[1,20~800,-1],[];getnext:[16,1~2048]"],
            ["[1,2]", "data:[1~]"],
        ),
        ("auto_tune_mode", ["RL,GA", "GA"], ["on"]),
        ("aoe_mode", ["mdat", 2], ["3"]),
        ("local_device_list", ["0,1,2"], ["0;1"]),
        ("stream_max_parallel_num", ["DNN_VM_AICPU:20,AIcoreEngine:1"], ["20"]),
        (
            "experimental_accelerate_train_mode",
            ["fast|step", "fast1|loss|1.05"],
            ["fast", "fast|step|1.05"],
        ),
    ],
)
def test_values(name, good, bad):
    for value in good:
        Options(**{name: value})
    for value in bad:
        with pytest.raises(ValueError, match=f"{name} must be"):
            Options(**{name: value})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"precision_mode": "force_fp61"}, "Did you mean 'force_fp16'"),
        ({"precision_mode": "force_fp16", "precision_mode_v2": "fp16"}, "together"),
        ({"enable_compress_weight": True, "compress_weight_conf": "f"}, "together"),
        ({"optypelist_for_implmode": "Add"}, "needs op_select_implmode"),
        ({"input_shape": "a:-1"}, "must be set together"),
        (GEARS | {"dynamic_dims": "1,1;8"}, "one value for each -1"),
        (GEARS | {"dynamic_dims": "1, 1"}, "without spaces"),
        (GEARS | {"mix_compile_mode": True}, "together"),
        ({"enable_dump": True}, "dump_path must be a folder"),
        ({"enable_dump_debug": True, "dump_path": __file__}, "dump_path must be a folder"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(ValueError, match=message):
        Options(**values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fusion_switch_file": "missing.cfg"}, "no file 'missing.cfg'"),
        ({"modify_mixlist": __file__}, "without a mixed precision_mode"),
        (
            {
                "iterations_per_loop": 2,
                "dynamic_input": True,
                "dynamic_graph_execute_mode": "lazy_recompile",
            },
            "a card would refuse",
        ),
    ],
)
def test_what_only_a_card_minds_warns_once(values, message, warnings_logged):
    Options(**values)
    Options(**values)
    assert [message in warning for warning in warnings_logged] == [True]


@pytest.mark.parametrize(
    "arguments",
    [
        {"profiling_options": '{"task_trace": "on",\n "training_trace":"on"}'},
        {"profiling_options": {"task_trace": "on", "training_trace": "on"}},
        {"profiling_options": ["task_trace", "training_trace"]},
        {"profiling_options": "task_trace:training_trace"},
        {"enable_options": ["task_trace", "training_trace"]},
    ],
)
def test_every_form_of_profiling_options(arguments, warnings_logged):
    options = Options(**ProfilingConfig(True, **arguments, fp_point="a").option_values())
    expected = {"task_trace": "on", "training_trace": "on", "fp_point": "a"}
    assert json.loads(options.profiling_options) == expected
    assert warnings_logged == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('{"task_trace": "on",}', "line 1, column 2"),
        ("not json", "line 1, column 1"),
        ('["task_trace"]', "must be a JSON object"),
        ('{"aicpu": "yes"}', "profiling_options['aicpu'] must be one of 'on', 'off'"),
        ({"aicpu": True}, "profiling_options['aicpu'] must be one of 'on', 'off'"),
        ({"output": __file__}, "profiling_options['output'] must be a folder"),
        ([], "one or more of"),
        ("task_trace:trainig_trace", "trainig_trace"),
        ("[" * 10**5, "Nesting"),
    ],
    ids=range(9),
)
def test_profiling_is_checked_only_when_enabled(options, message):
    assert ProfilingConfig(False, options).option_values() == {}
    with pytest.raises(ValueError, match=re.escape(message)):
        ProfilingConfig(True, options)


def test_an_unknown_profiling_key_warns(warnings_logged):
    ProfilingConfig(True, '{"task_trac": "on"}')
    assert ["Did you mean 'task_trace'" in warning for warning in warnings_logged] == [True]


def test_groups_give_their_options():
    memory = GraphMemoryOptimizeConfig("auto", "manual")
    experimental = ExperimentalConfig("SINGLE", graph_memory_optimize_config=memory)
    assert Options(**experimental.option_values()).changed() == {
        "experimental_logical_device_cluster_deploy_mode": "SINGLE",
        "recompute": "auto",
        "graph_slice": "manual",
    }
    assert Options(**DynamicInputConfig(**GEARS).option_values()).changed() == GEARS
    assert DynamicInputConfig("a:-1", None, 0).option_values() == {}
    assert DumpConfig(True)._enable_dump is True


@pytest.mark.parametrize("group", [DumpConfig, MemoryConfig, ExperimentalConfig, ProfilingConfig])
def test_a_groups_defaults_are_the_tables(group):
    assert Options(**group().option_values()) == Options()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: DumpConfig(dump_steps="0"), TypeError, "Did you mean 'dump_step'"),
        (lambda: DumpConfig(dump_mode="both"), ValueError, "dump_mode must be"),
        (lambda: ProfilingConfig("False"), TypeError, "enable_profiling must be"),
        (lambda: ProfilingConfig(True, "{}", enable_options=["op_trace"]), ValueError, "only one"),
        (lambda: GraphMemoryOptimizeConfig(recompute=True), ValueError, "recompute must be"),
        (lambda: ExperimentalConfig(graph_memory_optimize_config={}), ValueError, "instance of"),
    ],
)
def test_groups_check_on_construction(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("text", ["16 * 1024 * 1024 * 1024", b" 16*1024**3 ", "2 ** 34"])
def test_a_memory_size_may_be_a_product(text):
    assert Options(graph_memory_max_size=text).graph_memory_max_size == 2**34
