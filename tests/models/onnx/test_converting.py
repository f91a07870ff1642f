"""ONNX models through atc, and what the engine then makes of their nodes."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import acl
from npu_bridge.base.profile_files import SUMMARY_FILE
from npu_bridge.graph import imported
from npu_bridge.inference import ModelParallelRunner
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.reading import parse_model, read_model
from npu_bridge.options import DumpConfig, Options
from tests.acl.calls import Loaded, ok
from tests.check.conftest import check, write_script
from tests.models.om.conftest import device, fresh_process, tool
from tests.models.om.test_atc import half, served
from tests.models.onnx.oracle import model_of, on_onnx_runtime

__all__ = ["check", "device", "fresh_process", "tool", "write_script"]
node = helper.make_node
rng = np.random.default_rng(0)
IMAGES = rng.standard_normal((2, 3, 6, 6), np.float32)
WEIGHTS = {
    "conv.weight": rng.standard_normal((16, 3, 3, 3), np.float32),
    "onnx::Conv_7": rng.standard_normal(16, np.float32),
    "fc.weight": rng.standard_normal((4, 16), np.float32),
    "rows": np.int64([-1, 0]),
}
NODES = [
    node("Conv", ["input:0", "conv.weight", "onnx::Conv_7"], ["c"], "/conv/Conv", pads=[1] * 4),
    node("Relu", ["c"], ["r"], "/_relu é"),
    node("GlobalAveragePool", ["r"], ["p"]),
    node("Flatten", ["p"], ["f"], "/Flatten"),
    node("Gemm", ["f", "fc.weight"], ["logits"], "/fc/Gemm", transB=1),
    node("Gather", ["logits", "rows"], ["ends"], "/Gather", axis=1),
]
TYPES = {"/conv/Conv": "Conv", "/_relu é": "Relu", "GlobalAveragePool_2": "GlobalAveragePool"}
TYPES |= {"/Flatten": "Flatten", "/fc/Gemm": "Gemm", "/Gather": "Gather"}
EXACT = "--soc_version=Ascend910B3 --precision_mode=must_keep_origin_dtype --allow_hf32=false"


def network():
    model = model_of(NODES, {"input:0": IMAGES}, ["logits", "ends"], WEIGHTS, 13)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


@pytest.fixture
def atc(tool):
    def atc(flags="--input_shape=input:0:2,3,6,6", model=None, refusal=None):
        if model is not False:
            onnx.save(model or network(), "m.onnx")
        line = "atc --model=m.onnx --framework=5 --output=m --soc_version=Ascend310P3"
        status, text = tool(f"{line} {flags}")
        assert (status, (refusal or "success") in text) == (int(bool(refusal)), True), text
        return text

    return atc


def assert_as_oracle(outputs, images):
    for got, expected in zip(outputs, on_onnx_runtime(network(), {"input:0": images}), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    "shape", ["2,3,6,6", "-1,3,6,6 --dynamic_batch_size=1,2", "1~4,3,6,6", "-1,3,6,6"]
)
def test_fixed_shapes_gears_and_ranges(atc, shape):
    atc(f"{EXACT} --input_shape=input:0:{shape}")
    assert_as_oracle(served(IMAGES), IMAGES)


def test_the_runner_takes_a_plain_file(tmp_path):
    onnx.save(network(), tmp_path / "model.bin", format="protobuf")
    assert_as_oracle(served(IMAGES[:1], path=tmp_path / "model.bin"), IMAGES[:1])
    with ModelParallelRunner() as runner:
        runner.init(tmp_path / "model.bin")
        assert [tensor.name for tensor in runner.get_outputs()] == ["logits", "ends"]
    inner = read_model(tmp_path / "model.bin", outputs=["r"])
    assert [port.shape for port in inner.outputs] == [(None, 16, 6, 6)]


@pytest.mark.parametrize(
    ("flag", "names"),
    [
        ("", ["/fc/Gemm:0:logits", "/Gather:0:ends"]),
        ("--out_nodes=ends --output_type=/Gather:0:FP16", ["/Gather:0:ends"]),
        ("--out_nodes='/Flatten:0;/conv/Conv:0'", ["/Flatten:0", "/conv/Conv:0"]),
    ],
)
def test_outputs_have_the_vendors_names(atc, device, flag, names):
    atc(f"--input_shape=input:0:2,3,6,6 {flag}")
    desc = acl.mdl.create_desc()
    ok(acl.mdl.get_desc(desc, Loaded(acl.mdl.load_from_file("m.om")).id))
    assert [acl.mdl.get_output_name_by_index(desc, i) for i in range(len(names))] == names
    assert acl.mdl.get_input_name_by_index(desc, 0) == "input:0"
    assert (read_model("m.om").outputs[0].dtype == np.float16) == ("FP16" in flag)


def test_a_node_is_rounded_at_its_ends_and_nowhere_between(atc):
    """The squares inside the norm would overflow, and a rounded product would lose the bias."""
    x = np.float32([[1000.3, -1000.3], [1, 1]])
    nodes = [
        node("LayerNormalization", ["x", "one"], ["normal"], "norm"),
        node("Gemm", ["x", "w", "b"], ["biased"], "dense"),
    ]
    weights = {"one": np.ones(2, "f"), "w": np.float32([[1], [2**-12]]), "b": np.float32([-1])}
    model = model_of(nodes, {"x": x}, ["normal", "biased"], weights)
    atc("", model)
    normal, biased = served(x)
    assert normal[0].tolist() == [1, -1]
    np.testing.assert_array_equal(biased, half(half(x) @ weights["w"] - 1))
    assert biased[1] == 2**-12
    for line in ("dense", "OpType::Gemm", "OpType::MatMulV2"):
        Path("keep.cfg").write_text(line)
        atc("--keep_dtype=keep.cfg", model)
        np.testing.assert_allclose(served(x)[1], x @ weights["w"] - 1, rtol=1e-6)


def test_dumps_profiles_and_descriptions_show_only_onnx_nodes(atc, tool, tmp_path):
    atc()
    dump = DumpConfig(enable_dump=True, dump_path=tmp_path, dump_mode="all")
    loaded = LoadedModel(read_model("m.om"), Options(), dump=dump)
    logits, _ = loaded.run([IMAGES])
    loaded.close()
    (path,) = tmp_path.glob("dump_*/step_0/index.json")
    index = json.loads(path.read_text())
    assert {row["op"]: row["type"] for row in index["tensors"]} == TYPES
    ops = {op["op"]: op for op in index["ops"]}
    assert ops["/conv/Conv"]["inputs"] == ["input:0:0", "conv.weight:0", "onnx::Conv_7:0"]
    assert {op["type"] for op in ops.values()} == {*TYPES.values(), "Constant"}
    (row,) = (r for r in index["tensors"] if (r["op"], r["side"]) == ("/fc/Gemm", "output"))
    np.testing.assert_array_equal(np.load(path.with_name(row["file"])), logits)

    assert tool("atc --mode=1 --om=m.om --json=m.json")[0] == 0
    assert tool("msame --model m.om --output out --profiler true --loop 3")[0] == 0
    (profile,) = tmp_path.glob(f"out/**/{SUMMARY_FILE}")
    timed = {op["name"]: op["type"] for op in json.loads(profile.read_text())["ops"]}
    assert timed["/conv/Conv"] == "Conv"
    for file in (path, profile, Path("m.json")):
        assert not re.search(r"_onnx|onnx\.\.|Conv2D\b(?<!as.: .Conv2D)", file.read_text()), file


def test_check_names_the_onnx_node(atc, check):
    atc()
    report = check("""
        from npu_bridge.models.loaded import LoadedModel
        from npu_bridge.models.reading import read_model
        from npu_bridge.options import Options
        LoadedModel(read_model("m.om"), Options()).run([np.full((2, 3, 6, 6), 3e4, "f")])
    """)
    (found,) = report.findings
    assert (found.kind, found.op) == ("overflow", "/conv/Conv")
    assert "/conv/Conv (Conv)" in found.message
    assert "--keep_dtype" in found.remedy


def test_all_that_is_lacking_is_listed_at_once(atc):
    nodes = [
        node("BatchMultiClassNMS", ["x"], ["a"], "nms"),
        node("Det", ["a"], ["b"], "det"),
        node("Dropout", ["x", "", "yes"], ["c"], "drop"),
        node("Relu", ["c"], ["d"]),
    ]
    model = model_of(nodes, {"x": IMAGES}, ["b", "d"], {"yes": np.array(True)})
    text = atc("", model, refusal="cannot be imported")
    assert re.findall(r"at '(\w+)'", text) == ["nms", "det", "drop"]
    assert "success" in atc(
        "--out_nodes=b", model_of([node("Abs", ["x"], ["b"]), nodes[0]], {"x": IMAGES}, ["a", "b"])
    )


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        ("", "open shape"),
        ("--input_shape=imput:0:2,3,6,6", "Did you mean 'input:0'"),
        ("--input_shape=input:0:2,3,6", "of rank 4"),
        ("--input_shape=input:0:2,5,6,6", "'/conv/Conv' (Conv)"),
        ("--out_nodes='ends;/Flatten:0'", "unless all are outputs"),
        ("--framework=3", "--framework=5"),
        (f"--input_shape=input:0:2,3,6,6 {EXACT} --soc_version=Ascend310", "'/conv/Conv' (Conv)"),
    ],
)
def test_bad_flags(atc, flags, refusal):
    atc(flags, refusal=refusal)


def test_a_model_that_can_never_run_is_refused(atc):
    nodes = [node("Gather", ["x", "far"], ["y"], "/pick")]
    atc("", model_of(nodes, {"x": IMAGES}, ["y"], {"far": np.int64([5])}), refusal="/pick")


def test_damaged_files_are_refused(atc):
    whole = network().SerializeToString()
    for data in (b"", whole[:100], whole[:-9], b"\x08" + bytes(rng.integers(0, 256, 999, "u1"))):
        Path("m.onnx").write_bytes(data)
        atc(model=False, refusal="m.onnx")
    for change, refusal in (
        (lambda m: m.graph.node[1].input.__setitem__(0, "nowhere"), "nowhere"),
        (lambda m: m.graph.initializer[0].dims.__setitem__(0, 2**40), "no valid ONNX"),
        (lambda m: setattr(m.opset_import[0], "version", 8), "from 9 to 18"),
    ):
        change(model := network())
        atc(model=model, refusal=refusal)
    with open("m.onnx", "wb") as file:
        file.truncate(2**31)
    atc(model=False, refusal="2 GiB")


def test_a_huge_constant_is_not_computed(atc):
    nodes = [node("ConstantOfShape", ["sizes"], ["big"]), node("ReduceSum", ["big"], ["sum"])]
    nodes.append(node("Add", ["x", "sum"], ["y"]))
    model = model_of(nodes, {"x": IMAGES}, ["y"], {"sizes": np.int64([2**20, 2**20])})
    atc("", model, refusal="fits no device")


def test_external_weights_stay_inside_the_folder(atc, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path / "model")
    onnx.save(network(), "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    atc(f"{EXACT} --input_shape=input:0:2,3,6,6", model=False)
    assert_as_oracle(served(IMAGES), IMAGES)
    with pytest.raises(ValueError, match="its own file"):
        parse_model(Path("m.onnx").read_bytes())

    Path("w").rename("../w")
    Path("link").symlink_to("../w")
    for location in ("w", "../w", str(tmp_path / "w"), "link"):
        model = onnx.load("m.onnx", load_external_data=False)
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        Path("m.onnx").write_bytes(model.SerializeToString())
        atc(model=False, refusal="inside the model's own folder")


@given(st.text(min_size=1))
def test_any_name_survives(name):
    own = imported.encoded(name)
    assert re.fullmatch(r"[A-Za-z0-9.][A-Za-z0-9_./-]*[^/]", own)
    assert "/_" not in own
    assert imported.decoded(own) == imported.decoded(f"{own}{imported.PART_MARK}x") == name


def test_the_example_mends_its_model(tool):
    texts = []

    def run(line):
        status, text = tool(line)
        texts.append(text)
        return status

    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "mend_onnx.py"))
    assert example["mend"](run) == [0, 1, 0, 0]
    assert texts[1].startswith("overflow in /norm/Pow (Pow)")
    kept = Path("suggested_keep_dtype.cfg").read_text().split()
    assert kept == ["/norm/Pow", "/norm/ReduceMean_1", "/norm/Add", "/norm/Sqrt"]
