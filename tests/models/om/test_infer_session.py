import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from npu_bridge import runtime
from npu_bridge.launch.packages import aclruntime
from npu_bridge.launch.packages.ais_bench.infer.interface import (
    InferSession,
    MemorySummary,
    MultiDeviceSession,
)
from tests.acl.calls import ok
from tests.models.om.test_ais_bench import negate, subtract

A, B = np.float32([[5, 7], [9, 11]]), np.float32([[1, 2], [3, 4]])


@pytest.fixture
def session(atc):
    atc("--input_shape=a:2,2;b:2,2", subtract)
    return InferSession(0, "m.om")


def test_a_feed_is_checked_only_for_its_bytes(session, warnings_logged):
    for feed in (A, A.ravel(), np.asfortranarray(A), A.view(np.uint8), aclruntime.Tensor(A)):
        (result,) = session.infer([feed, B])
        assert (type(result), result.tolist()) == (np.ndarray, (A - B).tolist())
    assert not warnings_logged
    assert session.infer([A.view(np.int32), B])[0].tolist() == (A - B).tolist()
    assert "takes float32, and is given int32" in warnings_logged[0]
    for feeds, message in [
        ([np.float64(A), B], "has 32 bytes, and the input 'a' takes 16"),
        ([A], "one for each of"),
        ([A.tolist(), B], "a NumPy array"),
        (A, "a list"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            session.infer(feeds)


def test_a_result_shares_no_memory_with_a_feed_or_another_result(atc):
    atc("--input_shape=x:16", lambda: tf.identity(tf.placeholder(tf.int32, None, "x")))
    session, space = InferSession(0, "m.om"), np.arange(32, dtype=np.int32)
    for start in range(16):  # TensorFlow copies a feed unless it is aligned.
        feed = space[start : start + 16]
        first, second = (session.infer([feed])[0] for _ in range(2))
        assert not (np.shares_memory(first, feed) or np.shares_memory(first, second))


def test_ports_and_times(session):
    first, (output,) = session.get_inputs()[0], session.get_outputs()
    assert (first.name, first.shape, first.size, first.realsize) == ("a", [2, 2], 16, 16)
    assert (output.name, output.datatype.name, int(output.datatype)) == ("y:0", "float32", 0)
    MemorySummary.reset()
    session.set_loop_count(3)
    session.infer([A, B])
    assert (len(session.sumary().exec_time_list), len(MemorySummary.get_H2D_time_list())) == (3, 1)
    session.reset_summaryinfo()
    assert session.summary().exec_time_list == []


@pytest.mark.parametrize(
    ("converted", "mode", "choice"),
    [
        ("--input_shape=x:-1,2,2,1 --dynamic_batch_size=1,4", "dymbatch", ("batchsize", 1)),
        ("--input_shape=x:1,-1,-1,1 --dynamic_image_size=2,2;4,4", "dymhw", ("hw", 2, 2)),
        ("--input_shape=x:1,-1,2,1 --dynamic_dims=2;8", "dymdims", ("dims", "x:1,2,2,1")),
        ("--input_shape_range=x:[1,1~8,2,1]", "dymshape", ("shape", "x:1,2,2,1")),
    ],
)
def test_each_mode(atc, converted, mode, choice):
    atc(converted, negate)
    session, x = InferSession(0, "m.om"), A.reshape(1, 2, 2, 1)
    with pytest.raises(RuntimeError, match=f"Choose with the mode '{mode}'"):
        session.infer([x])
    getattr(session, f"set_dynamic_{choice[0]}")(*choice[1:])
    assert session.run([A], out_array=True)[0].tolist() == (-x).tolist()
    assert session.infer([x], mode)[0].tolist() == (-x).tolist()
    (port,) = session.get_inputs()
    assert (-1 in port.shape, port.size, port.realsize) == (True, 64, 16)
    with pytest.raises(RuntimeError, match=r"\[3, 9, 2, 1\]"):
        session.infer([np.zeros((3, 9, 2, 1), np.float32)], mode)


def test_an_output_of_open_size_needs_room(atc):
    atc("--input_shape_range=x:[-1]", negate)
    session, x = InferSession(0, "m.om"), np.ones(30_000, np.float32)
    with pytest.raises(RuntimeError, match=r"takes 120000 bytes.* Raise custom_sizes"):
        session.infer([x], "dymshape")
    assert session.infer([x], "dymshape", [120_000])[0].sum() == -30_000


def test_aipp_takes_an_images_bytes(atc):
    Path("aipp.cfg").write_text(
        "aipp_op { aipp_mode: static input_format: RGB888_U8 mean_chn_0: 1 }"
    )
    flags = "--input_shape=x:1,3,2~8,2 --input_format=NCHW --insert_op_conf=aipp.cfg"
    atc(flags, negate)
    image = np.arange(24, dtype=np.uint8).reshape(1, 4, 2, 3)
    (result,) = InferSession(0, "m.om").infer([image], "dymshape")
    assert result.tolist() == ([1, 0, 0] - np.float32(image)).transpose(0, 3, 1, 2).tolist()


def test_pipelines_iterations_threads_and_devices(session):
    requests = [[A * n, B] for n in range(8)]
    expected = [(a - b).tolist() for a, b in requests]
    assert [y.tolist() for (y,) in session.infer_pipeline(requests)] == expected
    with ThreadPoolExecutor(4) as pool:
        assert [y.tolist() for (y,) in pool.map(session.infer, requests)] == expected
    assert session.infer_iteration([A, B], [0, -1], 3)[0].tolist() == (A - 3 * B).tolist()
    with pytest.raises(RuntimeError, match="in_out_list"):
        session.infer_iteration([A, B], [1, -1], 3)

    several = MultiDeviceSession("m.om")
    found = several.infer({0: requests[:1], 1: requests[1:]})
    assert [y.tolist() for device in (0, 1) for (y,) in found[device]] == expected
    assert several.infer_pipeline({1: [requests]})[1][0][2][0].tolist() == expected[2]
    assert several.infer_iteration({1: [[A, B]]}, [0, -1], 2)[1][0][0].tolist() == [[3, 3], [3, 3]]
    assert {device: len(times) for device, times in several.summary().items()} == {0: 1, 1: 17}


def test_aclruntime_runs_on_tensors(session):
    low = aclruntime.InferenceSession("m.om", 1, aclruntime.session_options())
    a, b = aclruntime.Tensor(A), aclruntime.Tensor(B)
    a.to_device(1)
    (y,) = low.run(["y:0"], {"b": b, "a": a})
    (y,) = low.run(["y"], [y, b])
    with pytest.raises(RuntimeError, match="on the device 1"):
        session.infer([y, B])
    y.to_host()
    assert memoryview(y).tolist() == np.array(y).tolist() == (A - 2 * B).tolist()


def test_sessions_give_their_memory_back(atc, warnings_logged):
    atc("--input_shape=a:2,2;b:2,2", subtract)
    ok(acl.init())  # A program may have started AscendCL itself.
    memory = runtime.get_device(0).memory
    before = memory.used
    dropped, freed = InferSession(0, "m.om"), InferSession(0, "m.om")
    assert memory.used > before
    del dropped
    gc.collect()
    freed.free_resource()
    freed.free_resource()
    assert memory.used == before
    with pytest.raises(RuntimeError, match="released"):
        freed.infer([A, B])
    kept = InferSession(0, "m.om")
    InferSession.finalize()
    assert (memory.used, warnings_logged) == (before, [])
    kept.free_resource()
