"""The two interfaces of MindSpore Lite, and the forms that inputs can take."""

import gc
import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import inference as lite
from npu_bridge import runtime
from tests.stored_models import WEIGHT_BYTES, expected, export, mlp, rows


def assert_answers(y, x):
    np.testing.assert_allclose(y, expected(x), atol=1e-4)


def on_ascend(**settings):
    context = lite.Context()
    context.target = ["Ascend"]
    for name, value in settings.items():
        setattr(context.ascend, name, value)
    return context


def test_the_older_form(tmp_path):
    context = lite.Context(thread_num=1, inter_op_parallel_num=2)
    context.append_device_info(lite.CPUDeviceInfo())
    with lite.ModelParallelRunner() as runner:
        runner.init(str(export(tmp_path / "m")), lite.RunnerConfig(context, 2))
        assert str(runner) == f"model_path: {tmp_path / 'm'}."
        inputs, outputs = runner.get_inputs(), runner.get_outputs()
        assert (inputs[0].get_tensor_name(), inputs[0].get_shape()) == ("x", [-1, 16])
        inputs[0].set_data_from_numpy(rows(3).ravel())
        assert runner.predict(inputs, outputs) is None
        assert runner.get_inputs()[0].get_shape() == [-1, 16]
    assert [(y.get_tensor_name(), y.get_element_num()) for y in outputs] == [("y", 24)]
    assert_answers(outputs[0].get_data_to_numpy(), rows(3))


def test_the_newer_form_fills_tensors_that_it_is_given(mlp_path):
    context = lite.Context()
    context.parallel.workers_num = 3
    with lite.ModelParallelRunner() as runner:
        runner.build_from_file(mlp_path, context)
        assert len(runner.statistics().workers) == 3
        [y] = runner.predict((lite.Tensor(rows(2)),))
        assert (y.name, y.shape, y.dtype) == ("y", [2, 8], lite.DataType.FLOAT32)
        assert runner.predict([lite.Tensor(rows(2, 1))], [y]) == [y]
        with pytest.raises(lite.PredictError, match=r"output 'y'.*\[5, 8\]"):
            runner.predict([lite.Tensor(rows(5))], [y])
    assert_answers(y.get_data_to_numpy(), rows(2, 1))


def test_arrays_come_back_in_the_form_given(start):
    runner, x = start(), rows(4)
    assert_answers(runner.predict([x])[0], x)
    assert_answers(runner.predict({"x": x.astype(np.float64)})["y"], x)
    assert_answers(runner.predict([np.asfortranarray(x)[::2]])[0], x[::2])
    assert_answers(runner.predict([x.astype(">f4")])[0], x)
    assert_answers(runner.predict_async({"x": x}).result()["y"], x)
    assert runner.predict([rows(0)])[0].shape == (0, 8)


def test_strings_and_scalars(start):
    def build():
        text, scale = tf.placeholder(tf.string, [None], "text"), tf.placeholder(tf.int32, [], "n")
        tf.multiply(tf.strings.to_number(text, tf.int32), scale, "scaled")
        tf.strings.reduce_join(text, name="joined")

    runner = start(build=build)
    scaled, joined = runner.predict([np.array(["1", "20"]), np.int64(3)])
    assert (scaled.tolist(), joined.item()) == ([3, 60], b"120")
    with pytest.raises(lite.InputError, match=r"'n' must be within the range of int32.*1099"):
        runner.predict([np.array(["1"]), np.int64(2**40)])
    with pytest.raises(lite.InputError, match="'text' must be of str or bytes"):
        runner.predict([np.array([None]), np.int32(1)])


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (rows(1), TypeError, "a list, a tuple or a dict"),
        ([[1.0]], TypeError, "a Tensor or a NumPy array"),
        ([], lite.InputError, r"one for each of \['x'\]. Received: 0"),
        ({}, lite.InputError, "'x' is missing"),
        ({"X": rows(1)}, lite.InputError, "Did you mean 'x'"),
        ([rows(1)[0]], lite.InputError, r"'x' must be of shape \[-1, 16\]. Received: \[16\]"),
        ([rows(1) * 1j], lite.InputError, "'x' must be of type float32"),
        ([np.full((1, 16), 1e300)], lite.InputError, "'x' must be within the range"),
        ([lite.Tensor()], lite.InputError, "'x' holds no data"),
    ],
)
def test_a_bad_request_names_the_input(start, inputs, error, message):
    runner = start()
    for predict in (runner.predict, runner.predict_async):
        with pytest.raises(error, match=message):
            predict(inputs)


def test_loading(mlp_path, tmp_path, warnings_logged):
    with lite.ModelParallelRunner() as runner:
        with pytest.raises(RuntimeError, match="has no model"):
            runner.predict([rows(1)])
        with pytest.raises(RuntimeError, match=r"exists.*absent"):
            runner.init(tmp_path / "absent.pb")
        (tmp_path / "mobilenetv2.mindir").write_bytes(b"x")
        with pytest.raises(RuntimeError, match="SavedModel"):
            runner.build_from_file(tmp_path / "mobilenetv2.mindir")
        for arguments in ([3], [mlp_path, lite.Context()]):
            with pytest.raises(TypeError):
                runner.init(*arguments)
        runner.init(mlp_path, lite.RunnerConfig(output_names=["hidden"]))
        runner.init(mlp_path)
        assert "keeps" in warnings_logged[0]
        assert list(runner.predict({"x": rows(1)})) == ["hidden"]
    with pytest.raises(RuntimeError, match="has been freed"):
        runner.predict([rows(1)])


def test_workers_spread_over_devices_and_share_weights(start):
    memories = [runtime.get_device(number).memory for number in (5, 6, 7)]
    before = [memory.used for memory in memories]
    runner = start(on_ascend(), workers_num=5, device_ids=[7, 5])
    assert [m.used - b for m, b in zip(memories, before, strict=True)] == [
        WEIGHT_BYTES,
        0,
        WEIGHT_BYTES,
    ]
    for _ in range(5):
        assert_answers(runner.predict([rows(1)])[0], rows(1))
    workers = runner.statistics().workers
    assert [(w.device_id, w.requests) for w in workers] == [(7, 1), (5, 1), (7, 1), (5, 1), (7, 1)]


@pytest.mark.parametrize("how", ["free", "forget", "fail to load"])
def test_nothing_is_left_behind(how, mlp_path):
    def held():
        devices = [runtime.get_device(number).default_context.device for number in (5, 6)]
        threads = [thread for thread in threading.enumerate() if "runner" in thread.name]
        return threads, [(device.memory.used, device._streams_taken) for device in devices]

    before, runner = held(), lite.ModelParallelRunner()
    config = lite.RunnerConfig(on_ascend(), 2, device_ids=[5, 6])
    if how == "fail to load":
        memory = runtime.get_device(6).memory
        with memory.reserve(memory.free, "all"), pytest.raises(RuntimeError, match="NPU 6 is out"):
            runner.init(mlp_path, config)
    else:
        runner.init(mlp_path, config)
        runner.predict_async([rows(1)], timeout_ms=1e9).result()
        assert held() != before
    if how == "free":
        runner.free()
        runner.free()
    elif how == "forget":
        del runner
        gc.collect()
    assert held() == before


def test_the_order_of_devices(start, warnings_logged):
    def device_of(*infos, **settings):
        context = lite.Context()
        for info in infos:
            context.append_device_info(info)
        return start(context, **settings).statistics().workers[0].device_id

    cpu, gpu, ascend = lite.CPUDeviceInfo(), lite.GPUDeviceInfo(), lite.AscendDeviceInfo(3)
    assert device_of(ascend) == device_of(ascend, cpu) == 3
    assert device_of(cpu, ascend) is None
    assert warnings_logged == []
    assert device_of(gpu, cpu, device_ids=[1]) is None
    assert ["gpu" in warnings_logged[0], "device_ids" in warnings_logged[1]] == [True, True]
    for infos, message in [
        ([gpu], "then a CPUDeviceInfo"),
        ([ascend, cpu, cpu], "at most two"),
        ([lite.AscendDeviceInfo(99)], "99"),
    ]:
        with pytest.raises(lite.LoadError, match=message):
            device_of(*infos)


def test_float16_is_honoured(start):
    fp16_on_cpu = lite.Context()
    fp16_on_cpu.append_device_info(lite.CPUDeviceInfo(enable_fp16=True))
    for context in (fp16_on_cpu, on_ascend(precision_mode="enforce_fp16")):
        [y] = start(context).predict([rows(8)])
        assert y.dtype == np.float32
        np.testing.assert_array_equal(y, y.astype(np.float16))
        assert 1e-4 < np.abs(y - expected(rows(8))).max() < 0.1
    assert_answers(start(on_ascend()).predict([rows(8)])[0], rows(8))


def test_merging_needs_an_open_first_dimension(start):
    with pytest.raises(lite.LoadError, match=r"max_batch_size.*'x', of shape \[4, 16\]"):
        start(build=lambda: mlp(batch=4), max_batch_size=8)


def test_it_warms_up_at_load_unless_told_not_to(start, gate):
    start(warm_up=False)
    assert gate.runs == []
    assert start(max_batch_size=8).statistics().batches == 0
    assert [shapes for _, shapes in gate.runs] == [[(1, 16)], [(8, 16)]]


def _counting():
    calls = tf.Variable(0.0, use_resource=True)
    inputs, outputs = mlp(tf.Variable)
    return inputs, {"y": outputs["y"] + calls.assign_add(1.0)}


def _noisy():
    inputs, outputs = mlp(tf.Variable)
    return inputs, {"y": outputs["y"] + tf.random_uniform([], seed=1)}


@pytest.mark.parametrize("build", [_counting, _noisy])
def test_by_default_no_warm_up_changes_an_answer(tmp_path, build):
    def first_answer(**settings):
        with lite.ModelParallelRunner() as runner:
            runner.init(path, lite.RunnerConfig(**settings))
            return runner.predict([rows(1)])[0].tolist()

    path = export(tmp_path / "model", build)
    assert first_answer() == first_answer(warm_up=False) != first_answer(warm_up=True)


def test_a_forked_child_answers_or_raises(run_python, mlp_path):
    done = run_python(
        """
        import os, signal, sys
        import numpy as np
        from npu_bridge.inference import ModelParallelRunner

        def loaded():
            runner = ModelParallelRunner()
            runner.init(sys.argv[1])
            return runner

        def in_a_child(work):
            if not os.fork():
                signal.alarm(100)
                try:
                    print(len(work()))
                except RuntimeError as error:
                    print(type(error).__name__)
                sys.exit()
            assert os.wait()[1] == 0

        x = [np.ones([1, 16], "f")]
        in_a_child(lambda: loaded().predict(x))
        runner = loaded()
        in_a_child(lambda: runner.predict(x, timeout_ms=500))
        in_a_child(lambda: runner.predict_async(x))
        in_a_child(lambda: runner.free() or loaded())
        print(len(runner.predict(x)))
        """,
        mlp_path,
    )
    assert done.stdout.split() == ["1", "PredictError", "PredictError", "LoadError", "1"]


@pytest.mark.parametrize("content", ["[" * 2_000_000, "[a]\n" + "junk\n" * 20_000])
def test_the_error_for_a_wrong_config_file_is_short(start, tmp_path, content):
    (tmp_path / "config.ini").write_text(content)
    with pytest.raises(lite.LoadError, match="INI") as caught:
        start(config_path=tmp_path / "config.ini")
    assert len(str(caught.value)) < 500


def test_a_model_loads_in_the_eager_process_that_built_it(run_python):
    """The saved loop's functions have the names of those that the process has traced."""
    run_python("""
        import numpy as np, tf_keras as keras
        from npu_bridge.inference import ModelParallelRunner

        model = keras.Sequential([keras.layers.LSTM(4, input_shape=(5, 3))])
        model.save("model")
        x = np.ones((2, 5, 3), np.float32)
        with ModelParallelRunner() as runner:
            runner.init("model")
            np.testing.assert_allclose(runner.predict([x])[0], model(x), atol=1e-6)
    """)
