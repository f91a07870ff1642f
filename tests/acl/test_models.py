import json
import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from tests.acl.calls import (
    BAD_ADDRESS,
    BAD_HANDLE,
    CAPACITY,
    INPUT_NOT_MATCH,
    INVALID_PARAM,
    NO_MEMORY,
    NOT_DYNAMIC,
    OUTPUT_NOT_MATCH,
    PARSE_MODEL,
    STILL_IN_USE,
    UNSUPPORTED,
    Loaded,
    dataset_of,
    download,
    free_bytes,
    malloc,
    ok,
    paused,
    refused,
    upload,
)

mdl, rt = acl.mdl, acl.rt
pytestmark = pytest.mark.usefixtures("device")

GEAR_INPUT = "ascend_mbatch_shape_data"
WEIGHTS = np.random.default_rng(0).normal(size=(4, 100)).astype(np.float32)
ROWS = np.arange(16, dtype=np.float32).reshape(4, 4)


def dense(shape=(None, 4)):
    tf.identity(tf.placeholder(tf.float32, shape, "x") @ WEIGHTS, "y")


@pytest.fixture
def save(tmp_path):
    """Write a frozen graph, and a model file if there are settings. Give the path to load."""

    def write(build=dense, **settings):
        with tf.Graph().as_default() as graph:
            build()
        (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        content = {"format_version": 1, "model": "model.pb", **settings}
        (tmp_path / "model.json").write_text(json.dumps(content))
        return str(tmp_path / ("model.json" if settings else "model.pb"))

    return write


def test_an_open_batch_size_is_one_unless_it_is_set(save, warnings_logged):
    model = Loaded(mdl.load_from_file(save()))
    assert ok(mdl.get_input_dims(model.desc, 0)) == {"name": "x", "dimCount": 2, "dims": [1, 4]}
    assert ok(mdl.get_output_dims(model.desc, 0)) == {"name": "y", "dimCount": 2, "dims": [1, 100]}
    assert mdl.get_input_index_by_name(model.desc, "x") == (0, 0)
    refused(mdl.get_input_index_by_name(model.desc, GEAR_INPUT), INVALID_PARAM, "no gears")
    assert ok(mdl.get_dynamic_batch(model.desc)) == {"batchCount": 0, "batch": []}
    assert ok(mdl.get_dynamic_hw(model.desc, -1)) == {"hwCount": 0, "hw": []}
    assert ok(mdl.get_input_dynamic_gear_count(model.desc, -1)) == 0
    refused(mdl.set_dynamic_batch_size(model.id, model.inputs, 0, 1), NOT_DYNAMIC)
    all_rows = dataset_of((upload(malloc(64), ROWS.tobytes()), 64))
    ok(mdl.execute(model.id, all_rows, model.outputs))
    np.testing.assert_allclose(model.result(), ROWS[:1] @ WEIGHTS, atol=1e-5)
    assert "only the first 16 bytes" in warnings_logged[0]

    model = Loaded(mdl.load_from_file(save(input_shape={"x": [4, 4]})))
    ok(mdl.execute(model.id, all_rows, model.outputs))
    np.testing.assert_allclose(model.result(), ROWS @ WEIGHTS, atol=1e-5)


def test_a_model_from_memory_is_charged_until_it_is_unloaded(save):
    with open(save(lambda: dense((4, 4))), "rb") as file:
        data = file.read()
    ptr = acl.util.bytes_to_ptr(data)
    refused(mdl.load_from_mem(ptr, 0), 145006)
    refused(mdl.load_from_mem(ptr, len(data) + 1), BAD_ADDRESS)
    refused(mdl.load_from_mem(ptr, len(data) // 2), PARSE_MODEL)
    model = ok(mdl.load_from_mem(ptr, len(data)))
    assert free_bytes() <= CAPACITY - WEIGHTS.nbytes
    ok(mdl.unload(model))
    refused(mdl.unload(model), 100011)
    assert free_bytes() == CAPACITY
    malloc(CAPACITY - 100)
    refused(mdl.load_from_mem(ptr, len(data)), NO_MEMORY, "out of memory")
    assert free_bytes() == 100


def test_each_batch_gear_runs_on_its_own_rows(save):
    model = Loaded(mdl.load_from_file(save(dynamic_batch_size=[1, 4, 2])))
    index = ok(mdl.get_input_index_by_name(model.desc, GEAR_INPUT))
    assert ok(mdl.get_dynamic_batch(model.desc)) == {"batchCount": 3, "batch": [1, 4, 2]}
    assert ok(mdl.get_input_dims(model.desc, 0))["dims"] == [-1, 4]
    assert ok(mdl.get_output_dims(model.desc, 0))["dims"] == [4, 100]
    refused(mdl.execute(*model.run), INPUT_NOT_MATCH, "set_dynamic_batch_size")
    refused(mdl.set_dynamic_batch_size(model.id, model.inputs, index, 3), INVALID_PARAM, "gears")
    refused(mdl.set_dynamic_batch_size(model.id, model.inputs, 0, 2), INVALID_PARAM, "index")
    refused(mdl.set_dynamic_hw_size(model.id, model.inputs, index, 1, 1), NOT_DYNAMIC)
    for size in (2, 4, 1):
        model.feed(ROWS[-size:])
        ok(mdl.set_dynamic_batch_size(model.id, model.inputs, index, size))
        ok(mdl.execute(*model.run))
        np.testing.assert_allclose(model.result(), ROWS[-size:] @ WEIGHTS, atol=1e-4)


def test_image_gears_set_the_two_open_sizes(save):
    def flip():
        tf.transpose(tf.placeholder(tf.uint8, [None, None, None, 3]), [0, 2, 1, 3])

    refused(mdl.load_from_file(save(flip)), PARSE_MODEL, "input_shape")
    model = Loaded(mdl.load_from_file(save(flip, dynamic_image_size=[[2, 3], [4, 4]])))
    assert ok(mdl.get_dynamic_hw(model.desc, -1)) == {"hwCount": 2, "hw": [[2, 3], [4, 4]]}
    assert mdl.get_output_data_type(model.desc, 0) == 4
    image = np.arange(18, dtype=np.uint8).reshape(1, 2, 3, 3)
    model.feed(image)
    ok(mdl.set_dynamic_hw_size(model.id, model.inputs, 1, 2, 3))
    ok(mdl.execute(*model.run))
    assert np.array_equal(model.result(np.uint8), image.transpose(0, 2, 1, 3))


def test_a_queued_run_keeps_its_place_and_what_it_needs(save, stream):
    model = Loaded(mdl.load_from_file(save()))
    with paused(stream):
        ok(rt.memset_async(model.sources[0][0], 16, 0, 16, stream))
        ok(mdl.execute_async(*model.run, stream))
        ok(mdl.destroy_dataset(model.inputs))
        refused(mdl.unload(model.id), STILL_IN_USE)
        refused(rt.free(model.targets[0][0]), STILL_IN_USE)
        assert np.isnan(model.result()).all()
    ok(rt.synchronize_stream(stream))
    assert not model.result().any()
    ok(mdl.unload(model.id))


def test_a_run_that_fails_gives_a_status_and_leaves_the_model_usable(save, stream):
    model = Loaded(mdl.load_from_file(save(lambda: tf.gather([5.0], tf.placeholder(tf.int32, [])))))
    model.feed(np.int32(1))
    refused(mdl.execute(*model.run), 507011, "is not in [0, 1)")
    ok(mdl.execute_async(*model.run, stream))
    refused(rt.synchronize_stream(stream), 507011, "is not in [0, 1)")
    model.feed(np.int32(0))
    ok(mdl.execute(*model.run))
    assert model.result() == 5


def test_an_output_whose_size_depends_on_the_data_never_overruns(save, warnings_logged):
    model = Loaded(mdl.load_from_file(save(lambda: tf.where(tf.placeholder(tf.int8, [3]) < 1))))
    assert "a run on zeros" in warnings_logged[0]
    model.feed(np.int8([0, 1, 0]))
    ok(mdl.execute(*model.run))
    assert model.result(np.int64).tolist() == [[0], [2]]

    model = Loaded(mdl.load_from_file(save(lambda: tf.range(tf.placeholder(tf.int32, []) + 1))))
    model.feed(np.int32(1))
    refused(mdl.execute(*model.run), OUTPUT_NOT_MATCH, "takes 8 bytes")


def test_wrong_datasets_are_refused(save):
    model = Loaded(mdl.load_from_file(save()))
    freed = malloc(16)
    ok(rt.free(freed))
    for buffers, status, cause in [
        ([], INPUT_NOT_MATCH, "has 0 buffers"),
        ([(malloc(15), 15)], INPUT_NOT_MATCH, "takes 16 bytes"),
        ([(malloc(15), 16)], BAD_ADDRESS, "past the end"),
        ([(freed, 16)], BAD_ADDRESS, "has been freed"),
        ([(ok(rt.malloc_host(16)), 16)], BAD_ADDRESS, "not memory of NPU 0"),
    ]:
        refused(mdl.execute(model.id, dataset_of(*buffers), model.outputs), status, cause)
    refused(mdl.execute(model.id, model.inputs, model.inputs), OUTPUT_NOT_MATCH)
    ok(acl.destroy_data_buffer(mdl.get_dataset_buffer(model.outputs, 0)))
    refused(mdl.execute(*model.run), BAD_HANDLE)
    if (child := os.fork()) == 0:
        os._exit(mdl.execute(*model.run) != UNSUPPORTED)
    assert os.waitpid(child, 0)[1] == 0
    ok(rt.create_context(0))
    refused(mdl.execute(*model.run), 107004)


def test_a_call_without_a_status_gives_zero_and_a_warning(warnings_logged):
    assert mdl.get_num_inputs(mdl.create_desc()) == mdl.get_dataset_buffer(dataset_of(), 0) == 0
    assert mdl.get_output_data_type(0, 0) == -1
    assert "Call get_desc first" in warnings_logged[0]
    assert "index must be less than 0" in warnings_logged[1]


def test_what_is_no_usable_model_says_what_to_use(save, tmp_path):
    (tmp_path / "resnet50.om").write_bytes(b"IMOD")
    refused(mdl.load_from_file(tmp_path / "resnet50.om"), PARSE_MODEL, "npu-bridge atc")
    for name in ("missing.pb", "missing.json", "a\0.pb"):
        refused(mdl.load_from_file(str(tmp_path / name)), 145002)
    refused(mdl.load_from_file(None), INVALID_PARAM)
    text = save(lambda: tf.strings.length(tf.placeholder(tf.string, [1], "text")))
    refused(mdl.load_from_file(text), UNSUPPORTED, "'text' holds strings")
    fixed = save(lambda: dense((1, 4)), dynamic_batch_size=[2])
    refused(mdl.load_from_file(fixed), PARSE_MODEL, "none of its inputs has an open size")
    clash = save(lambda: dense(None), input_shape={"x": [1, 5]})
    refused(mdl.load_from_file(clash), PARSE_MODEL, "cannot take inputs")
    assert free_bytes() == CAPACITY


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"format_version": 2}, "format_version must be 1"),
        ({"model": None}, "model must be"),
        ({"ouputs": ["y"]}, "Did you mean 'outputs'?"),
        ({"outputs": "y"}, "a list of names"),
        ({"outputs": ["z"]}, "names of the model's tensors"),
        ({"input_shape": {"X": [1, 4]}}, "Did you mean 'x'?"),
        ({"input_shape": {"x": [1, 5]}}, "like [-1, 4]"),
        ({"dynamic_batch_size": [1, 1]}, "distinct"),
        ({"dynamic_batch_size": list(range(1, 130))}, "at most 128"),
        ({"dynamic_batch_size": [1], "dynamic_image_size": [[1, 1]]}, "together"),
        ({"precision_mode": "fp8"}, "precision_mode must be"),
    ],
)
def test_a_bad_model_file_names_its_fault(save, settings, cause):
    refused(mdl.load_from_file(save(**settings)), PARSE_MODEL, cause)


@pytest.mark.parametrize("gears", [[2], [1, 2]])
def test_a_model_file_that_the_converter_would_refuse_warns(save, warnings_logged, gears):
    ok(mdl.load_from_file(save(dynamic_batch_size=gears)))
    assert ("converter would refuse" in "".join(warnings_logged)) == (len(gears) == 1)


def test_a_precision_mode_rounds_as_the_device_would(save):
    model = Loaded(mdl.load_from_file(save(precision_mode="force_fp16")))
    model.feed(ROWS[:1])
    ok(mdl.execute(*model.run))
    assert np.array_equal(model.result(), model.result().astype(np.float16))
    np.testing.assert_allclose(model.result(), ROWS[:1] @ WEIGHTS, atol=0.02)


def test_the_run_on_zeros_leaves_no_trace_in_a_model(save):
    def noisy(is_sure):
        noise = tf.placeholder(tf.float32, [1, 4], "x") + tf.random_uniform([1, 4], seed=1)
        tf.identity(noise if is_sure else tf.boolean_mask(noise, noise[:, 0] > -9), "y")

    answers = []
    for is_sure in (True, False):
        model = Loaded(mdl.load_from_file(save(lambda is_sure=is_sure: noisy(is_sure))))
        ok(rt.memset(model.sources[0][0], 16, 0, 16))
        ok(mdl.execute(*model.run))
        answers.append(download(*model.targets[0]))
    np.testing.assert_array_equal(*answers)
