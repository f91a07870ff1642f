"""Walks the table of chips. What is expected of each is written out here, not read from it."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from npu_bridge import cli, runtime
from npu_bridge.estimator.npu import npu_plugin
from npu_bridge.graph import card_ops
from npu_bridge.ops import rounding
from npu_bridge.runtime import chips
from tests.acl.calls import start_afresh
from tests.engine.passes.precision.conftest import either_rounder
from tests.models.om.conftest import atc, tool
from tests.models.om.test_atc import half, served
from tests.support import ENCLOSURES, device_session

__all__ = ["atc", "either_rounder", "tool"]
pytestmark = pytest.mark.usefixtures("graph")


class Expected(NamedTuple):
    name: str
    gibibytes: int
    is_newer: bool = False
    #: The default mode of a training session.
    mode: str = "force_fp16"


TABLE = {
    "Ascend 910": Expected("Ascend910ProB", 32, mode="allow_fp32_to_fp16"),
    "Atlas A2": Expected("Ascend910B2", 64, True, "must_keep_origin_dtype"),
    "Atlas A3": Expected("Ascend910_9382", 64, True, "must_keep_origin_dtype"),
    "Ascend 310": Expected("Ascend310", 8),
    "Ascend 310P": Expected("Ascend310P1", 24),
    "Ascend 310B": Expected("Ascend310B1", 12),
}
#: Of its bits, float32 keeps all, HF32 the first two, and float16 the first.
FINE = np.float32(1 + 2**-11 + 2**-14)
HF32 = np.float32(1 + 2**-11)


@pytest.fixture(params=[chip.family for chip in chips.CHIPS])
def chip(request, monkeypatch):
    expected = TABLE[request.param]
    monkeypatch.setenv("NPU_BRIDGE_SOC", f" {expected.name.lower()} ")
    assert runtime.chosen_chip().family == request.param
    return expected


def test_only_a_boards_chip_has_the_device_mode_and_only_if_asked(chip, monkeypatch):
    start_afresh()
    assert acl.rt.get_run_mode() == (1, 0)
    monkeypatch.setenv("NPU_BRIDGE_RUN_MODE", "device")
    if chip.name in ("Ascend310", "Ascend310B1"):
        assert acl.rt.get_run_mode() == (0, 0)
    else:
        assert acl.rt.get_run_mode()[1] != 0
        assert f"The chip is {chip.name}." in acl.get_recent_err_msg()
        with pytest.raises(runtime.ConfigurationError, match="needs the chip of a board"):
            runtime.get_device(0)


def computed(function, values, **options):
    values = np.float32(values)
    x = tf.placeholder(tf.float32, values.shape)
    with device_session(**options) as session:
        return session.run(function(x), {x: values})


def convolved(x):
    return tf.squeeze(tf.nn.conv2d(x[None, None, None, None], tf.ones([1] * 4), 1, "SAME"))


def multiplied(x):
    return tf.matmul(x[None, None], [[1.0]])[0, 0]


def test_its_name_and_memory(chip, tool):
    assert acl.get_soc_name() == chip.name
    assert runtime.get_device(0).memory.capacity == chip.gibibytes * 1024**3
    assert chip.name in tool("info")[1]


def test_its_overflow(chip, either_rounder, warnings_logged):
    def square():
        return computed(tf.square, 400, precision_mode="force_fp16")

    assert square() == (np.inf if chip.is_newer else 65504)
    assert npu_plugin.is_inf_nan_enabled() == chip.is_newer
    npu_plugin.set_device_sat_mode(int(not chip.is_newer))
    assert square() == 65504
    assert any("always saturates" in text for text in warnings_logged) != chip.is_newer


def test_a_constant_that_is_too_large(chip, either_rounder):
    masked = computed(lambda x: (1 - x) * -1e9, [1, 0], precision_mode="force_fp16")
    np.testing.assert_equal(masked, [np.nan, -np.inf] if chip.is_newer else [0, -65504])


def test_its_default_modes(chip):
    lowered = np.float32(np.float16(FINE))
    assert computed(multiplied, FINE) == (FINE if chip.is_newer else lowered)
    assert computed(tf.abs, FINE) == (lowered if chip.mode == "force_fp16" else FINE)
    assert computed(tf.abs, FINE, graph_run_mode=0) == lowered
    assert computed(multiplied, FINE, precision_mode="must_keep_origin_dtype") == FINE


@pytest.mark.parametrize(
    ("variable", "results"), [("", (HF32, FINE)), ("1", (HF32, HF32)), ("0", (FINE, FINE))]
)
def test_its_hf32(chip, either_rounder, monkeypatch, variable, results):
    monkeypatch.setenv("ENABLE_HF32_EXECUTION", variable)
    both = computed(lambda x: (convolved(x), multiplied(x)), FINE, precision_mode_v2="origin")
    assert both == (results if chip.is_newer else (FINE, FINE))


def test_its_types(chip, warnings_logged):
    computed(multiplied, 1, precision_mode="allow_mix_precision_bf16")
    assert any("has no bfloat16" in text for text in warnings_logged) != chip.is_newer
    for op in ("Conv2D", "MaxPool"):
        assert card_ops.of(op).has("float32") == card_ops.of(op).has("bfloat16") == chip.is_newer
    origin = card_ops.origin(runtime.chosen_chip())
    assert ("derived" in origin) == (chip.name != "Ascend910ProB")


def test_its_sigmoid(chip, either_rounder):
    got = computed(tf.sigmoid, [-np.inf, -100, -20, 0, 20, np.nan], precision_mode="force_fp16")
    least = 2**-16 if chip.name == "Ascend310" else 0
    np.testing.assert_equal(got, [least, least, least, 0.5, 1, np.nan])


def biased(x):
    product = tf.matmul(x, np.float32([[1, 1], [2**-12, 0]]))
    return product, tf.nn.bias_add(product, [-1.0, -1.0])


def test_its_bias_is_added_before_the_rounding(chip):
    options = {"precision_mode": "force_fp16"}
    assert computed(lambda x: biased(x)[1], [[1, 1]], **options)[0, 0] == 2**-12
    assert computed(lambda x: -1 + biased(x)[0], [[1, 1]], **options)[0, 0] == 2**-12
    assert computed(lambda x: -x + biased(x)[0], [[1, 1]], **options)[0, 0] == 0
    product, total = computed(biased, [[1, 1]], **options)
    assert (product[0, 0], total[0, 0]) == (1, 2**-12)


@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_the_last_bits_are_the_same_inside_anything(enclosure):
    runtime.configure(soc="Ascend310")

    def layer(x):
        return tf.sigmoid(biased(x)[1] * -1e4 - 15) + biased(x)[1]

    got = computed(lambda x: ENCLOSURES[enclosure](layer, x), [[1, 1]])
    assert got.tolist() == [[2**-16 + 2**-12, 2**-16]]


@pytest.mark.parametrize("enclosure", [None, *ENCLOSURES])
def test_a_dump_has_a_product_that_only_a_bias_reads(enclosure, tmp_path):
    runtime.configure(soc="Ascend310")
    enclose = ENCLOSURES.get(enclosure, lambda layer, x: layer(x))
    dump = {"enable_dump": True, "dump_path": tmp_path}
    assert computed(lambda x: enclose(lambda y: biased(y)[1], x), [[1, 1]], **dump)[0, 0] == 2**-12
    (product,) = tmp_path.glob("*/step_0/MatMul.*.npy")
    assert np.load(product).tolist() == [[1, 1]]


def test_a_fed_product_reaches_its_bias():
    runtime.configure(soc="Ascend310")
    product, total = biased(tf.placeholder(tf.float32, [1, 2]))
    with device_session() as session:
        assert session.run(total, {product: [[3, 5]]}).tolist() == [[2, 4]]


def test_with_no_chip_named_nothing_is_asked_for():
    assert computed(convolved, FINE) == FINE
    assert computed(tf.sigmoid, -20, precision_mode="force_fp16") == 0
    assert computed(biased, [[1, 1]], precision_mode="force_fp16")[1][0, 0] == 0
    assert acl.get_soc_name() == "Ascend910"


def squares():
    tf.square(tf.placeholder(tf.float32, [2], "x"), "y")


@pytest.mark.parametrize("flags", ["", "--precision_mode=force_fp32 --output_type=FP16"])
@pytest.mark.parametrize("chosen", ["", "Ascend910B1", "Ascend310"])
def test_a_converted_model_runs_as_its_own_chip(atc, monkeypatch, warnings_logged, chosen, flags):
    atc(f"--soc_version=ascend910b4 {flags}", squares)
    monkeypatch.setenv("NPU_BRIDGE_SOC", chosen)
    assert served(np.float32([400, 2]))[0].tolist() == [np.inf, 4]
    assert any("would refuse" in text for text in warnings_logged) == (chosen == "Ascend310")


@pytest.mark.parametrize(("flag", "result"), [("", HF32), ("--allow_hf32=FALSE", FINE)])
def test_atc_keeps_float32_only_where_the_chip_has_it(atc, flag, result):
    def build():
        tf.identity(convolved(tf.placeholder(tf.float32, [], "x")), "y")

    origin = "--precision_mode=must_keep_origin_dtype"
    atc(origin, build, refusal="The Ascend310 has no float32")
    atc("--precision_mode=allow_fp32_to_bf16", build, refusal="The Ascend310 has no bfloat16")
    atc(f"{origin} --soc_version=Ascend910B3 {flag}", build)
    assert served(np.array(FINE))[0] == result != half(FINE)


def test_names(monkeypatch, capsys):
    families = {"910B": "Ascend 910", "910B4-1": "Atlas A2", "710": "Ascend 310P"}
    assert {name: runtime.chip_named(f"Ascend{name}").family for name in families} == families
    assert runtime.chip_named("Ascend910B4").memory == 32 * 1024**3
    with pytest.raises(SystemExit):
        cli.main(["run", "--soc", "Ascend310P33", "script.py"])
    assert "Did you mean 'Ascend310P3'" in capsys.readouterr().err
    monkeypatch.setenv("NPU_BRIDGE_SOC", "A2")
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_SOC must be a chip.*Received: 'A2'"):
        runtime.get_device(0)


def test_the_memory_can_still_be_set():
    runtime.configure(soc="Ascend310", device_memory="1GiB")
    assert runtime.get_device(0).memory.capacity == 1024**3


def test_hf32_keeps_12_significant_bits():
    values = np.float32(np.random.default_rng(0).standard_normal(1000))
    rounded = rounding.round_to(values, rounding.HF32)
    assert not (rounded.view(np.uint32) & 0xFFF).any()
    assert 2**-13 < np.abs(rounded / values - 1).max() <= 2**-12


OWN_TABLE = {
    "Abs": {"input0": {"dtype": "float16, float"}, "precision_reduce": {"flag": "true"}},
    "MatMulV2": {"input0": {"dtype": "float16,float"}, "precision_reduce": {"flag": "false"}},
    "Select": {"input0": {"name": "condition", "dtype": "bool"}, "input1": {"dtype": "float"}},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toolkits_own_table_replaces_ours(tmp_path, monkeypatch, encoding):
    folder = tmp_path / "latest/opp/built-in/op_impl/ai_core/tbe/config/ascend910b"
    folder.mkdir(parents=True)
    file = folder / "aic-ascend910b-ops-info.json"
    file.write_text(json.dumps(OWN_TABLE, indent=1), encoding, newline="\r\n")
    runtime.configure(soc="Ascend910B1")
    for place in (tmp_path, file):
        monkeypatch.setenv("NPU_BRIDGE_OP_TABLE", str(place))
        got = computed(
            lambda x: (tf.abs(x), multiplied(x)), FINE, precision_mode_v2="mixed_float16"
        )
        assert got == (half(FINE), FINE)
        assert card_ops.of("Conv2D") is None
        assert card_ops.of("Select").types == ("float32",)
        assert str(file) in card_ops.origin(runtime.chosen_chip())
    assert card_ops.of("Conv2D", chips.ASCEND_910) is not None


@pytest.mark.parametrize("text", [None, "[]", '{"Abs": 1}', "{"])
def test_what_is_no_op_table_is_refused(tmp_path, monkeypatch, text):
    path = Path(tmp_path, "table.json")
    path.mkdir() if text is None else path.write_text(text)
    monkeypatch.setenv("NPU_BRIDGE_OP_TABLE", str(path))
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_OP_TABLE"):
        card_ops.table()
