import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from tensorflow.compat.v1 import ConfigProto

from npu_bridge.options import Options, append_to_config_proto, from_config_proto, rules
from npu_bridge.options.table import OPTIONS


def config_with(*entries, name="NpuOptimizer"):
    """Each entry maps `key.field` to a value."""
    config = ConfigProto()
    for settings in entries:
        entry = config.graph_options.rewrite_options.custom_optimizers.add(name=name)
        for target, value in settings.items():
            key, field = target.split(".")
            setattr(entry.parameter_map[key], field, value)
    return config


def values_of(rule):
    if isinstance(rule, rules.Flag):
        return st.booleans()
    if isinstance(rule, rules.Integer):
        return st.integers(rule.low, rule.high)
    if isinstance(rule, rules.Choice):
        return st.sampled_from(rule.choices)
    samples = ["é/\udcff x", "0|2-3", "data:[1~2]", "0,1", "a:1", "RL", "fast|loss"]
    return st.sampled_from([text for text in samples if rule.accepts(text)])


@st.composite
def options_sets(draw):
    tied = {"use_off_line", "dump_path", "profiling_options", "optypelist_for_implmode"}
    gears = {"input_shape": "a:-1,3", "dynamic_dims": "1;8", "dynamic_node_type": 0}
    names = draw(st.sets(st.sampled_from(sorted(OPTIONS.keys() - tied - gears.keys())), min_size=9))
    values = {name: draw(values_of(OPTIONS[name].rule)) for name in sorted(names)}
    values |= draw(st.sampled_from([{}, gears]))
    try:
        return Options(**values, dump_path=".", profiling_options='{"output": "é"}')
    except ValueError as error:
        assert "cannot be used together" in str(error)
        reject()


@given(options_sets())
def test_options_survive_a_serialised_config(options):
    config = ConfigProto()
    append_to_config_proto(options, config)
    assert from_config_proto(ConfigProto.FromString(config.SerializeToString())) == options


def test_a_config_that_does_not_ask_for_the_device():
    assert from_config_proto(None) is None
    assert from_config_proto(ConfigProto()) is None
    assert from_config_proto(config_with({}, name="Other")) is None
    off = config_with({"use_off_line.b": False, "precision_mode.s": b"not read"})
    assert from_config_proto(off) is None
    assert from_config_proto(config_with({})) == Options()


def test_later_entries_win_key_by_key():
    config = config_with(
        {"use_off_line.b": False, "iterations_per_loop.i": 0, "graph_run_mode.i": 0},
        {"use_off_line.b": True, "iterations_per_loop.i": 3},
    )
    config.graph_options.rewrite_options.custom_optimizers[1].parameter_map["graph_run_mode"]
    before = str(config)
    assert from_config_proto(config) == Options(iterations_per_loop=3, graph_run_mode=0)
    assert str(config) == before


def test_an_appended_entry_overrides_keywords_and_keeps_what_it_leaves_unset():
    config = config_with(
        {
            "use_off_line.b": False,
            "iterations_per_loop.i": 5,
            "precision_mode.s": b"force_fp16",
            "profiling_mode.b": True,
        }
    )
    append_to_config_proto(Options(), config)
    assert from_config_proto(config) == Options(precision_mode="force_fp16", profiling_mode=True)


def test_an_unknown_key_warns_once_with_the_nearest(warnings_logged):
    for _ in range(2):
        assert from_config_proto(config_with({"sump_mode.s": b"all"})) == Options()
    assert ["Did you mean 'dump_mode'" in warning for warning in warnings_logged] == [True]


@pytest.mark.parametrize(
    ("target", "value", "expected"),
    [
        ("jit_compile.b", True, "true"),
        ("op_debug_level.s", b"2", 2),
        ("hcom_parallel.s", b"False", False),
        ("mix_compile_mode.i", 1, True),
        ("iterations_per_loop.f", 10.0, 10),
        ("graph_memory_max_size.i", 2**34, 2**34),
        ("enable_small_channel.b", True, 1),
    ],
)
def test_a_value_in_the_wrong_field_is_converted(target, value, expected, warnings_logged):
    name = target.split(".")[0]
    assert from_config_proto(config_with({target: value})).changed() == {name: expected}
    assert [f"{name} belongs in the field" in warning for warning in warnings_logged] == [True]


@pytest.mark.parametrize(
    ("target", "value", "error"),
    [
        ("precision_mode.s", b"fast", ValueError),
        ("precision_mode.b", True, ValueError),
        ("iterations_per_loop.i", 0, ValueError),
        ("iterations_per_loop.b", True, ValueError),
        ("iterations_per_loop.f", 1.5, ValueError),
        ("use_off_line.s", b"maybe", ValueError),
        ("iterations_per_loop.type", 1, TypeError),
    ],
)
def test_other_bad_values_raise(target, value, error):
    with pytest.raises(error, match=f"{target.split('.')[0]} must be"):
        from_config_proto(config_with({target: value}))


@pytest.mark.parametrize(
    ("switch", "key"),
    [
        ("enable_dump", "dump_step"),
        ("enable_dump_debug", "dump_debug_mode"),
        ("profiling_mode", "profiling_options"),
        ("dynamic_input", "dynamic_graph_execute_mode"),
    ],
)
def test_options_of_a_feature_that_is_off_are_not_read(switch, key):
    assert from_config_proto(config_with({f"{key}.s": b"?"})) == Options()
    with pytest.raises(ValueError, match=key):
        from_config_proto(config_with({f"{key}.s": b"?", f"{switch}.b": True}))
