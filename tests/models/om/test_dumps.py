import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from tests.acl.calls import Loaded, ok, refused, start_afresh


def square():
    x = tf.placeholder(tf.float32, [4, 4], "x")
    return tf.nn.relu(tf.matmul(x, x, name="product"), "y")


def config(**dump):
    Path("dumps").mkdir(exist_ok=True)
    Path("acl.json").write_text(json.dumps({"dump": {"dump_path": "dumps", **dump}}))
    return "acl.json"


def run(times=1, value=300):
    ok(acl.rt.set_device(0))
    model = Loaded(acl.mdl.load_from_file("m.om"))
    model.feed(np.full((4, 4), value, np.float32))
    for _ in range(times):
        ok(acl.mdl.execute(*model.run))


def dumped(folder="dumps"):
    return sorted(f"{p.parent.name}/{p.stem}" for p in Path(folder).glob("*/*/*.npy"))


def test_compare_names_the_op_from_the_dumps_of_either_tool(atc, tool):
    np.full((4, 4), 300, np.float32).tofile("x.bin")
    for command, mode in (("msame", "force_fp32"), ("ais_bench", "force_fp16")):
        atc(f"--precision_mode={mode}", square)
        start_afresh()
        assert tool(f"{command} --model m.om --input x.bin --output {mode} --dump true")[0] == 0
    assert dumped("force_fp16/dump") == dumped("force_fp32/dump")
    assert "overflow in product" in tool("compare force_fp32/dump force_fp16/dump")[1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dump_list": [{}], "dump_step": "1"}, ["1/MatMul.product.output.0", "1/Relu.y.output.0"]),
        (
            {"dump_list": [{"model_name": "m", "layer": ["y"]}], "dump_mode": "input"},
            ["0/Relu.y.input.0", "1/Relu.y.input.0"],
        ),
        ({"dump_list": [{"model_name": "other"}]}, []),
        ({"dump_list": []}, []),
    ],
)
def test_the_config_file_chooses_what_is_dumped(atc, settings, expected, warnings_logged):
    atc("", square)
    ok(acl.init(config(**settings)))
    run(2)
    assert dumped() == [f"step_{name}" for name in expected]
    assert any("dump_list" in line for line in warnings_logged) == (not expected)


def test_dump_debug_keeps_only_overflows(atc):
    atc("", square)
    ok(acl.init(config(dump_debug="on")))
    run(value=1)
    assert dumped() == []
    run()
    assert {name.split(".")[1] for name in dumped()} == {"product"}


def test_the_trial_run_of_a_load_is_no_step(atc):
    atc("", lambda: tf.boolean_mask(y := square(), y >= 0))
    ok(acl.init(config(dump_list=[{"layer": ["product"]}])))
    run(value=0)
    assert dumped() == ["step_0/MatMul.product.output.0"]


def test_set_dump_applies_to_the_models_loaded_meanwhile(atc):
    atc("", square)
    ok(acl.init())
    path = config(dump_list=[{"layer": ["y"]}])
    refused(acl.mdl.set_dump(path), 100045, "init_dump")
    ok(acl.mdl.init_dump())
    refused(acl.mdl.init_dump(), 100044)
    run()
    ok(acl.mdl.set_dump(path))
    run()
    ok(acl.mdl.finalize_dump())
    run()
    assert dumped() == ["step_0/Relu.y.output.0"]


@pytest.mark.parametrize(
    "settings",
    [
        {"dump_mode": "both"},
        {"dump_path": 3},
        {"dump_list": {}},
        {"dump_list": [{"layer": "y"}]},
        {"dump_list": [{"layers": ["y"]}]},
        {"dump_debug": "maybe"},
        {"dump_step": "3-"},
    ],
)
def test_bad_settings_leave_init_possible(tool, settings):
    refused(acl.init(config(**settings)), 100009, next(iter(settings)))
    ok(acl.init())


def test_the_config_file_may_ask_for_a_profile(atc):
    atc("", square)
    Path("acl.json").write_text('{"profiler": {"switch": "on", "output": "times"}}')
    ok(acl.init("acl.json"))
    run()
    ok(acl.finalize())
    assert "MatMul" in next(Path("times").glob("*/ops.csv")).read_text()
