"""Frozen graphs as other people make them: old, with tables, or with an input pipeline."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from npu_bridge.graph.nodes import make_node
from npu_bridge.inference import LoadError, ModelParallelRunner, RunnerConfig
from npu_bridge.models.reading import read_model
from tests.acl.calls import INPUT_NOT_MATCH, Loaded, download, malloc, ok, refused, upload
from tests.stored_models import freeze

mdl = acl.mdl
WITH_RANGES = "--soc_version=Ascend310P3"


def served(*arrays, path="m.om"):
    with ModelParallelRunner() as runner:
        runner.init(path)
        return [result.tolist() for result in runner.predict(list(arrays))]


def ports(side, path="m.om"):
    return [(p.name, p.dtype.name, p.shape) for p in getattr(read_model(path), side)]


def edited(build, edit):
    """Freeze what `build` makes, let `edit` change it, and give the flag that names the file."""
    path = freeze(Path("edited.pb"), build)
    graph = tf.GraphDef.FromString(path.read_bytes())
    edit(graph)
    path.write_bytes(graph.SerializeToString())
    return f"--model={path}"


def dataset(pointer, size):
    return ok(mdl.add_dataset_buffer(mdl.create_dataset(), acl.create_data_buffer(pointer, size)))


def floats(*shape, name="x"):
    return tf.placeholder(tf.float32, shape, name)


def batches():
    data = tf.data.Dataset.from_tensors((np.int32([1, 2]), np.float32([3, 4])))
    return tf.data.make_initializable_iterator(data).get_next("cut")


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        (lambda: tf.FIFOQueue(2, [tf.int16], [[2]]).dequeue("cut"), "int16"),
        (lambda: tf.greater(floats(2), 0, "cut"), "bool"),
        (lambda: tf.gather([1.0, 2], tf.placeholder(tf.int32, [2]), name="cut"), "float32"),
        (lambda: tf.raw_ops.DecodeJpeg(contents=tf.placeholder(tf.string), name="cut"), "uint8"),
        (lambda: tf.Variable([1, 2], name="cut", use_resource=False), "int32"),
        (lambda: batches()[0], "int32"),
    ],
)
def test_a_cut_has_the_type_of_its_tensor(atc, source, dtype):
    atc("--input_shape=cut:2 --out_nodes=y:0", lambda: tf.cast(source(), tf.float64, "y"))
    assert ports("inputs") == [("cut", dtype, (2,))]
    assert served(np.array([1, 0], dtype)) == [[1, 0]]


def test_each_output_of_an_op_can_be_cut(atc):
    def build():
        ids, mask = batches()
        with tf.control_dependencies([ids]):
            tf.multiply(tf.cast(ids, tf.float32), mask, "y")

    atc("--input_shape=cut:0:2", build, refusal="each output that it gives")
    atc("--input_shape=cut:2:2", build, refusal="of which 'cut' has 2")
    atc("--input_shape=IteratorV2:2", build, refusal="it is a handle")
    atc('--input_shape="cut:1:2;cut:0:2" --out_nodes="y:0;cut:1" --input_fp16_nodes=cut:1', build)
    assert ports("inputs") == [("cut:1", "float16", (2,)), ("cut", "int32", (2,))]
    assert served(np.float16([2, 3]), np.int32([5, 7])) == [[10, 21], [2, 3]]


@pytest.mark.parametrize(("name", "result"), [("halves:0", 8), ("halves:1", -9)])
def test_an_op_still_computes_its_other_outputs(atc, name, result):
    atc(f"--input_shape={name}:1", lambda: tf.subtract(*tf.split(floats(2), 2, name="halves")))
    assert served(np.float32([10]), np.float32([1, 2])) == [[result]]


def test_an_unknown_op_can_be_cut_off(atc):
    def edit(graph):
        graph.node[0].CopyFrom(make_node("x", "SomeonesDecoder"))

    model = edited(lambda: tf.negative(tf.placeholder(tf.int64, name="x")), edit)
    atc(model, refusal="SomeonesDecoder")
    atc(f"{model} --input_shape=x:2")
    assert ports("inputs") == [("x", "int64", (2,))]


def test_an_op_that_nothing_reads_gives_all_of_its_results(atc):
    def build():
        tf.nn.top_k(floats(3), 1, name="best")
        tf.nn.fused_batch_norm(floats(1, 1, 1, 1, name="image"), [1.0], [0.0], name="norm")

    atc("", build)
    for path in ("m.pb", "m.om"):
        assert [name for name, *_ in ports("outputs", path)] == ["best", "best:1", "norm"]


@pytest.mark.parametrize("version", [0, 8, 21, 134])
@pytest.mark.parametrize("scale", ["", ";scale:", ";scale:1"])
def test_a_scalar_input_in_a_graph_of_any_version(atc, version, scale):
    def edit(graph):
        graph.versions.producer = version

    flags = edited(lambda: floats(None) * floats(name="scale"), edit)
    is_ambiguous = version in (8, 21)
    if is_ambiguous and not scale:
        atc(f"{flags} --input_shape=x:2", refusal="nothing after the colon for a scalar")
        return
    atc(f"{flags} --input_shape=x:2{scale}")
    shape = (1,) if is_ambiguous and scale.endswith("1") else ()
    assert ports("inputs")[1] == ("scale", "float32", shape)
    assert served(np.float32([1, 2]), np.full(shape, 3, np.float32)) == [[3, 6]]


def test_a_graph_without_a_version_keeps_its_retired_ops(atc):
    def edit(graph):
        graph.ClearField("versions")
        graph.node.append(make_node("y", "BatchMatrixDiag", ["mul"], T=tf.float32))

    atc(edited(lambda: floats(2) * floats(name="scale"), edit) + " --input_shape=scale:")
    assert served(np.float32(2), np.float32([1, 3])) == [[[2, 0], [0, 6]]]


def test_weights_that_are_loaded_in_parts_all_arrive(atc, monkeypatch):
    monkeypatch.setattr("npu_bridge.models.reading._LOAD_BYTES", 2048)
    atc("", lambda: sum((np.full(300, n, np.float32) for n in range(5)), floats(1)))
    assert len(read_model("m.om").setup) == 3
    assert served(np.float32([1])) == [[11] * 300]


def lookup(initializer):
    table = tf.lookup.StaticHashTable(initializer, -1)
    tf.identity(table.lookup(tf.placeholder(tf.int64, [2], "ids")), "y")


def many_pairs():
    lookup(tf.lookup.KeyValueTensorInitializer(np.arange(300) * 10, np.arange(300)))


def test_a_table_is_filled_at_load(atc):
    atc("", many_pairs)
    for path in ("m.pb", "m.om"):
        assert served(np.int64([80, 5]), path=path) == [[8, -1]]


def test_a_table_from_a_file_moves_into_the_om(atc):
    def build():
        lookup(tf.lookup.TextFileInitializer("ids.txt", tf.int64, 0, tf.int64, -1))

    atc("", build, refusal="ids.txt")
    Path("ids.txt").write_text("70\n80\n")
    atc("", build)
    assert served(np.int64([80, 5]), path="m.pb") == [[1, -1]]
    Path("ids.txt").unlink()
    assert served(np.int64([80, 5])) == [[1, -1]]


def test_a_table_without_its_initializer_is_refused(atc):
    flags = edited(many_pairs, lambda g: g.CopyFrom(tf.graph_util.extract_sub_graph(g, ["y"])))
    atc(flags, refusal="init_all_tables")
    with pytest.raises(LoadError, match="nothing that fills the lookup table"):
        served(path="edited.pb")


def calls_python_in_a_function():
    tf.function(lambda x: tf.py_func(abs, [x], tf.float32), autograph=False)(floats(2))


def hidden_mismatch():
    rows = tf.placeholder_with_default(4, [])  # Shape inference does not see its value.
    tf.reshape(floats(6), [rows, -1], "y")


@pytest.mark.parametrize(
    ("build", "refusal"),
    [
        (
            lambda: tf.raw_ops.NcclAllReduce(
                input=floats(1), reduction="sum", num_devices=1, shared_name="a"
            ),
            "NcclAllReduce",
        ),
        (calls_python_in_a_function, "(PyFunc), in the function"),
        (hidden_mismatch, "cannot run. With inputs of [[6]] it fails at 'y' (Reshape)"),
    ],
)
def test_a_model_that_no_input_can_run_is_refused(atc, build, refusal):
    atc("", build, refusal)


def test_a_model_that_refuses_zeros_is_sized_by_ones(atc, device, warnings_logged):
    atc("", lambda: tf.fill([tf.placeholder(tf.int32, []) * 3 - 1], 7.0))
    assert not warnings_logged
    assert Loaded(mdl.load_from_file("m.om")).targets[0][1] == 2 * 4
    assert "a run on ones" in warnings_logged[0]


def test_a_model_that_refuses_zeros_and_ones_leaves_its_size_open(atc, device, warnings_logged):
    atc("", lambda: tf.fill([tf.placeholder(tf.int32, []) - 5], 7.0, "y"))
    assert "fails at 'y' (Fill) on zeros and on ones" in warnings_logged[0]
    model, desc = ok(mdl.load_from_file("m.om")), mdl.create_desc()
    ok(mdl.get_desc(desc, model))
    assert mdl.get_output_size_by_index(desc, 0) == 0
    count, room = malloc(4), malloc(64)
    upload(count, np.int32(8).tobytes())
    ok(mdl.execute(model, dataset(count, 4), dataset(room, 64)))
    assert ok(mdl.get_cur_output_dims(desc, 0))["dims"] == [3]
    assert np.frombuffer(download(room, 12), np.float32).tolist() == [7] * 3


def test_ranges_in_the_input_shape_keep_the_inputs_order(atc, warnings_logged):
    def build():
        tf.concat([tf.placeholder(tf.float32, None, name) for name in "xyz"], 0)

    flags = '--input_shape="z:1 ~ 8,2;y:1,2;x:-1,2"'
    atc(f"{flags} {WITH_RANGES}", build)
    assert [name for name, *_ in ports("inputs")] == ["z", "y", "x"]
    ranges = read_model("m.om").recipe.input_shape_range
    assert ranges == {"z": [[1, 8], [2, 2]], "x": [[1, -1], [2, 2]]}
    assert not warnings_logged
    atc("--input_shape=x:1~4,16")
    assert "may refuse ranges for the Ascend310" in warnings_logged[0]


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        ("x:1~4,16 --dynamic_batch_size=1,2", "cannot be used together"),
        ("x:4~1,16", "a least and a most"),
        ("x:1~,16", "as in 20~800"),
        ("x:1~2~3,16", "as in 20~800"),
    ],
)
def test_bad_ranges(atc, flags, refusal):
    atc(f"{WITH_RANGES} --input_shape={flags}", refusal=refusal)


def test_an_output_has_the_vendors_name_and_the_plain_one(atc, device):
    atc("--output_type=best:0:FP16", lambda: tf.nn.top_k(floats(3), 1, name="best"))
    desc = Loaded(mdl.load_from_file("m.om")).desc
    assert [mdl.get_output_name_by_index(desc, i) for i in (0, 1)] == ["best:0", "best:1"]
    names = ("best", "best:0", "best:1")
    assert [ok(mdl.get_output_index_by_name(desc, name)) for name in names] == [0, 0, 1]
    for chosen in (None, ["best:0"]):
        with ModelParallelRunner() as runner:
            runner.init("m.om", RunnerConfig(output_names=chosen))
            results = runner.predict({"x": np.float32([1, 3, 2])})
        assert (results["best:0"].dtype, results["best:0"].tolist()) == (np.float16, [3])
        assert list(results) == (chosen or ["best", "best:1"])
        with pytest.raises(KeyError, match="worst"):
            results["worst"]


def aipp(fields=""):
    Path("a.cfg").write_text(f"aipp_op {{ aipp_mode: static input_format: RGB888_U8 {fields} }}")
    return "--insert_op_conf=a.cfg"


def scaled_image():
    floats(None, None, None, 3) * floats(3, name="scale")


def test_only_the_input_with_aipp_cannot_be_float16(atc):
    flags = f"{aipp()} --input_shape=x:1,1,1,3 --input_fp16_nodes"
    atc(f"{flags}=x", scaled_image, refusal="together on 'x'")
    atc(f"{flags}=scale", scaled_image)
    assert served(np.uint8([[[[1, 2, 3]]]]), np.float16([2, 2, 2])) == [[[[[2, 4, 6]]]]]


def test_numbers_outside_the_manual_are_warned_of_and_kept(atc, warnings_logged):
    atc(f"{aipp('mean_chn_0: 1.5 min_chn_1: -3')} --input_shape=x:1,1,1,3", scaled_image)
    assert ["mean_chn_0" in warnings_logged[0], "min_chn_1" in warnings_logged[1]] == [True] * 2
    assert served(np.uint8([[[[2, 2, 2]]]]), np.float32([1, 1, 1])) == [[[[[0.5, 5, 2]]]]]


def test_aipp_beside_ranges(atc, device):
    atc(f"{aipp('mean_chn_0: 1')} {WITH_RANGES} --input_shape=x:1~2,1~4,1~4,3", scaled_image)
    model = Loaded(mdl.load_from_file("m.om"))
    assert model.sources[0][1] == 2 * 4 * 4 * 3
    outputs = dataset(room := malloc(64), 64)
    model.feed(np.uint8([1, 2, 3, 4, 5, 6]))
    model.feed(np.float32([1, 1, 1]), 1)
    ok(mdl.set_dataset_tensor_desc(model.inputs, acl.create_tensor_desc(4, [1, 5, 2, 3], 1), 0))
    refused(mdl.execute(model.id, model.inputs, outputs), INPUT_NOT_MATCH, "outside its range")
    ok(mdl.set_dataset_tensor_desc(model.inputs, acl.create_tensor_desc(4, [1, 1, 2, 3], 1), 0))
    ok(mdl.execute(model.id, model.inputs, outputs))
    assert np.frombuffer(download(room, 24), np.float32).tolist() == [0, 2, 3, 3, 5, 6]
