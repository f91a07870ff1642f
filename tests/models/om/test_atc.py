import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import acl
from npu_bridge.inference import ModelParallelRunner, lite
from npu_bridge.models.om.flags import parse
from npu_bridge.models.reading import read_model
from tests.acl.calls import INPUT_NOT_MATCH, PARSE_MODEL, Loaded, malloc, ok, refused
from tests.stored_models import W1, W2, expected, export, freeze, mlp, rows

mdl = acl.mdl
ONE_ROW = "--input_shape=x:1,16"


def half(values):
    return np.float32(np.float16(values))


def served(*arrays, path="m.om"):
    with ModelParallelRunner() as runner:
        runner.init(path)
        return runner.predict(list(arrays))


def test_the_default_is_float16_and_the_file_stands_alone(atc, device):
    text = atc(f"{ONE_ROW} -log=info --enable_small_channel=1 --enable_compress_weight")
    assert text.count("no effect") == text.count("does not run on a card") == 1
    assert "input 0: x, float32 [1, 16]" in text
    Path("m.pb").unlink()
    data = Path("m.om").rename("weights.json").read_bytes()
    in_float16 = half(np.maximum(half(half(rows(1)) @ half(W1)), 0) @ half(W2))
    for result in (
        mdl.load_from_file("weights.json"),
        mdl.load_from_mem(acl.util.bytes_to_ptr(data), len(data)),
    ):
        model = Loaded(result)
        model.feed(rows(1))
        ok(mdl.execute(*model.run))
        np.testing.assert_allclose(model.result(), in_float16, rtol=1e-3)
        assert np.array_equal(model.result(), half(model.result()))


def test_types_order_and_inner_ends(atc, device):
    def build():
        ids, x = tf.placeholder(tf.int32, [None], "ids"), tf.placeholder(tf.float32, [1, 2], "x")
        tf.multiply(tf.sqrt(tf.placeholder(tf.float32), "root") + x, 100.0, "z")
        tf.identity(ids, "same")

    flags = '--input_shape="root:2,2; x:2,2;ids:3" --input_fp16_nodes=x --out_nodes="z:0;ids:0;z:0"'
    atc(f"{flags} --output_type=z:0:UINT8", build)
    model = Loaded(mdl.load_from_file("m.om"))
    assert [mdl.get_input_name_by_index(model.desc, i) for i in range(3)] == ["root", "x", "ids"]
    assert [size for _, size in model.sources] == [16, 8, 12]
    assert ok(mdl.get_output_index_by_name(model.desc, "ids:0")) == 1
    for index, array in enumerate(
        (np.float32([1, 2, 3, -9]), np.float16([0] * 4), np.int32([7, 8, 9]))
    ):
        model.feed(array, index)
    ok(mdl.execute(*model.run))
    assert model.result(np.uint8).ravel().tolist() == [100, 200, 255, 0]
    assert model.result(np.int32, 1).tolist() == [7, 8, 9]


def test_flags_are_read_as_gflags_reads_them(warnings_logged):
    given = parse(["--input-shape=a-b:1", "stray", "-log", "info", "--log=error"])
    assert given == {"input_shape": "a-b:1", "log": "error"}
    assert "'stray'" in warnings_logged[0]


def test_atc_and_the_runner_find_the_same_outputs(atc):
    def build():
        ids, x = tf.placeholder(tf.int32, [2], "ids"), tf.placeholder(tf.float32, [2], "x")
        tf.placeholder(tf.float32, [2], "unused")
        tf.identity(tf.constant(1.0), "constant")
        tf.identity(ids, "same_ids")
        tf.identity(tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, -h), (0, x))[1], "loop")
        tf.identity(tf.cond(x[0] > 0, lambda: x + 1, lambda: x - 1), "branch")

    atc("", build)
    for path in ("m.pb", "m.om"):
        model = read_model(path)
        assert [port.name for port in model.inputs] == ["ids", "x"]
        assert [port.name for port in model.outputs] == ["same_ids", "loop", "branch"]


def test_a_model_may_only_hand_its_input_back(atc):
    atc("--out_nodes=x:0", lambda: tf.placeholder(tf.int32, [2], "x"))
    given = np.int32([1, 2])
    (result,) = served(given)
    assert result.tolist() == [1, 2]
    assert not np.shares_memory(given, result)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--keep_dtype=file", "\ufeffy\r\n\r\n"),
        ("--keep_dtype=file", "OpType::Square"),
        ("--customize_dtypes=file", "y::InputDtype:float32,OutputDtype:float32"),
        (
            "--precision_mode=allow_mix_precision --modify_mixlist=file",
            '{"black-list": {"to-add": ["Square"]}}',
        ),
        ("--precision_mode=allow_fp32_to_fp16", ""),
    ],
)
def test_each_way_to_keep_an_op_in_float32(atc, flags, text):
    def build():
        tf.square(tf.placeholder(tf.float32, [1, 1], "x") @ [[1.0]], "y")

    atc("", build)
    assert served(np.float32([[300]]))[0] == 65504
    Path("file").write_text(text, newline="")
    atc(flags, build)
    Path("file").unlink()
    assert served(np.float32([[300]]))[0] == 90000


def two_inputs():
    x, y = (tf.placeholder(tf.float32, None, name) for name in "xy")
    tf.concat([x, y], 1, "both")


def test_dynamic_dims_set_each_open_size(atc, device):
    atc('--input_shape="x:1,-1;y:1,-1" --dynamic_dims="1,2; 3,1" --input_format=ND', two_inputs)
    model = Loaded(mdl.load_from_file("m.om"))
    count = ok(mdl.get_input_dynamic_gear_count(model.desc, -1))
    gears = ok(mdl.get_input_dynamic_dims(model.desc, -1, count))
    assert [gear["dims"] for gear in gears] == [[1, 1, 1, 2], [1, 3, 1, 1]]
    assert [size for _, size in model.sources[:2]] == [12, 8]
    model.feed(np.float32([1, 2, 3]))
    model.feed(np.float32([4, 5]), 1)
    for gear, result in zip(gears, ([1, 4, 5], [1, 2, 3, 4]), strict=True):
        ok(mdl.set_input_dynamic_dims(model.id, model.inputs, 2, gear))
        ok(mdl.execute(*model.run))
        assert model.result().tolist() == [result]
    refused(mdl.set_input_dynamic_dims(model.id, model.inputs, 2, {"dims": [1, 2, 1, 2]}), 100000)


def test_a_range_takes_its_shape_from_the_dataset(atc, device):
    atc('--input_shape_range="x:[1~4,16]"')
    model = Loaded(mdl.load_from_file("m.om"))
    model.feed(rows(4))
    refused(mdl.execute(*model.run), INPUT_NOT_MATCH, "set_dataset_tensor_desc")
    for count in (3, 5):
        ok(mdl.set_dataset_tensor_desc(model.inputs, acl.create_tensor_desc(0, [count, 16], 2), 0))
        assert (mdl.execute(*model.run) == 0) == (count == 3)
    assert acl.get_tensor_desc_size(mdl.get_dataset_tensor_desc(model.outputs, 0)) == 3 * 8 * 4
    np.testing.assert_allclose(model.result(), expected(rows(4)[:3]), atol=0.05)


def pooled():
    tf.nn.max_pool(tf.placeholder(tf.float32, [1, 4, 4, 1]), 2, 2, "SAME")


@pytest.mark.parametrize(
    ("flags", "refusal", "build"),
    [
        ("", "has the open shape [-1, 16]", mlp),
        ("--input_shape=x:-1,16", "unless there is a dynamic_batch_size", mlp),
        ("--input_shape=x:1,15", "with inputs of {'x': [1, 15]}", mlp),
        ("--input_shape=X:1,16", "Did you mean 'x'?", mlp),
        ("--input_shape=x:0,16", "sizes above 0", mlp),
        ("--input_shape=x:a", "whole numbers", mlp),
        ("--input_shape=x:-1,16 --dynamic_batch_size=2", "from 2 to 100", mlp),
        ("--input_shape=x:-1,16 --dynamic_batch_size=2,2", "distinct", mlp),
        ("--input_shape=x:-1,-1 --dynamic_batch_size=1,2", "nothing settles", mlp),
        ("--input_shape=x:-1,16 --dynamic_dims=1,2;3,4", "one for each -1", mlp),
        ("--dynamic_batch_size=1,2 --dynamic_image_size=1,1;2,2", "together", mlp),
        (f"{ONE_ROW} --dynamic_batch_size=1,2", "none of its inputs has an open size", mlp),
        (f"{ONE_ROW} --out_nodes=hiden:0", "Did you mean 'hidden'?", mlp),
        (f"{ONE_ROW} --out_nodes=y:1", "names of the model's tensors", mlp),
        (f"{ONE_ROW} --output_type=FP64", "one of FP32", mlp),
        (f"{ONE_ROW} --output_type=hidden:0:FP16", "one of ['y']", mlp),
        (f"{ONE_ROW} --input_fp16_nodes=z", "one of the inputs", mlp),
        (f"{ONE_ROW} --modify_mixlist=list.json", "allow_mix_precision", mlp),
        (f"{ONE_ROW} --insert_op_conf=none.cfg", "cannot be read", mlp),
        ("--framework=0", "Caffe models cannot run here", mlp),
        ("--framework=5", "is no ONNX model", mlp),
        ("--soc_version=AscendA310", "Did you mean 'Ascend310'?", mlp),
        ("--soc_version=", "--soc_version is required", mlp),
        ("--input_shap=x:1", "Did you mean 'input_shape'?", mlp),
        ("--log=all", "--log must be", mlp),
        ("--precision_mode=fp8", "precision_mode must be", mlp),
        (f"{ONE_ROW} --out_nodes=y:0", "is not frozen", lambda: mlp(tf.Variable)),
        ("--precision_mode=must_keep_origin_dtype", "has no float32", pooled),
        ("", "own process", lambda: tf.py_func(abs, [tf.placeholder(tf.float32, [])], tf.float32)),
        ("", "holds strings", lambda: tf.strings.length(tf.placeholder(tf.string, [1]))),
    ],
)
def test_refusals(atc, flags, refusal, build):
    atc(flags, build, refusal)


def test_what_is_no_frozen_graph_is_named(atc, tmp_path):
    export(tmp_path / "export")
    (tmp_path / "card.pb").write_bytes(b"IMOD\0\1")
    (tmp_path / "net.onnx").write_bytes(b"\x08\x07\x12\x07pytorch")
    for name, words in (
        ("export", "no frozen graph"),
        ("card.pb", "compiled for a card"),
        ("net.onnx", "use --framework=5"),
    ):
        atc(f"--model={name}", refusal=words)
    freeze(tmp_path / "saved_model.pb")
    atc(f"--model=saved_model.pb {ONE_ROW}")


def test_the_other_modes(atc, tool):
    atc(ONE_ROW)
    assert tool("atc --mode=1 --om=m.om --json=m.json")[0] == 0
    described = json.loads(Path("m.json").read_text())
    assert described["output"] == [{"name": "y", "dtype": "float32", "shape": [1, 8]}]
    Path("ops.json").write_text('[{"op": "Add"}]')
    assert tool("atc --singleop=ops.json --output=ops --soc_version=Ascend310")[0] == 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_is_still_the_model(atc, device, place, flip):
    if not Path("m.om").exists():
        atc(ONE_ROW)
    data = bytearray(Path("m.om").read_bytes())
    place = place % len(data) if place % 2 else -(place % 200)
    data[place] ^= flip
    Path("damaged.om").write_bytes(data if flip else data[:place])
    model, status = mdl.load_from_file("damaged.om")
    assert status in ((0, PARSE_MODEL) if flip else (PARSE_MODEL,))
    if not status:
        ok(mdl.unload(model))
        assert np.array_equal(served(rows(1), path="damaged.om"), served(rows(1)))


def test_the_format_of_version_1_is_read(tmp_path, device):
    recipe = {"format_version": 1, "model": "graph.pb", "input_shape": {"x": [2, 16]}}
    with open(tmp_path / "m.om", "wb") as file:
        file.write(b"npu_bridge offline model\n")
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("model.json", json.dumps(recipe))
            archive.write(freeze(tmp_path / "m.pb"), "graph.pb")
    assert Loaded(mdl.load_from_file(tmp_path / "m.om")).sources[0][1] == 2 * 16 * 4


def test_the_sizes_count_padded_float16(atc, device):
    def build():
        images = tf.placeholder(tf.float32, [4, 32, 32, 3], "x")
        tf.nn.relu(tf.nn.conv2d(images, np.ones([3, 3, 3, 20], np.float32), 1, "SAME"))

    atc("", build)
    pixels = 4 * 32 * 32
    work, weights = ok(mdl.query_size("m.om"))
    assert work == pixels * (3 + 20) * 4 + pixels * (32 + 32) * 2
    assert weights == 3 * 3 * 16 * 32 * 2
    refused(mdl.load_from_file_with_mem("m.om", malloc(8), 8, 0, 0), 100000, "work_size")
    ok(mdl.load_from_file_with_mem("m.om", malloc(work), work, malloc(weights), weights))


def test_mindspore_lites_model(atc):
    atc("--input_shape=x:-1,16 --dynamic_batch_size=1,2")
    model, context = lite.Model(), lite.Context()
    context.target = ["ascend"]
    model.build_from_file("m.om", lite.ModelType.MINDIR, context)
    model.resize(model.get_inputs(), [[2, 16]])
    (tensor,) = model.get_inputs()
    assert tensor.shape == [2, 16]
    tensor.set_data_from_numpy(rows(2).ravel())
    outputs = model.get_outputs()
    for result in (*model.predict([tensor], outputs), *outputs, *model.predict([rows(2)])):
        np.testing.assert_allclose(result.get_data_to_numpy(), expected(rows(2)), atol=0.05)
    with pytest.raises(RuntimeError, match=r"like \[-1, 16\]"):
        model.resize([tensor], [[2, 15]])
