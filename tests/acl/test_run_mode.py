"""A board's run mode, in which the host and the device share their memory."""

import ctypes

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import acl
from npu_bridge import cli
from tests.acl.calls import (
    BAD_ADDRESS,
    CAPACITY,
    D2D,
    dataset_of,
    download,
    free_bytes,
    malloc,
    ok,
    refused,
    start_afresh,
)

FLOAT32 = np.dtype(np.float32).num


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_RUN_MODE", " ACL_DEVICE ")
    start_afresh(soc="Ascend310B4", device_memory=CAPACITY)
    ok(acl.init())
    ok(acl.rt.set_device(0))


@pytest.mark.parametrize("size", [4, 5 * 1024**2])
@pytest.mark.parametrize("is_for_images", [False, True])
def test_the_program_uses_device_memory_itself(board, size, is_for_images):
    ptr = ok(acl.media.dvpp_malloc(size)) if is_for_images else malloc(size)
    free = acl.media.dvpp_free if is_for_images else acl.rt.free
    assert free_bytes() == CAPACITY - size
    ctypes.memmove(ptr + size - 2, b"ab", 2)
    assert download(ptr + size - 4, 4) == b"\xff\xffab"
    ok(acl.rt.memset(ptr, size, 7, 1))
    assert ctypes.string_at(ptr, 2) == acl.util.ptr_to_bytes(ptr, 2) == b"\7\xff"

    refused(acl.rt.memset(ptr + 1, size, 0, size), BAD_ADDRESS, "past the end")
    refused(acl.rt.free_host(ptr), BAD_ADDRESS, "frees it")
    ok(free(ptr))
    assert free_bytes() == CAPACITY
    refused(acl.rt.memset(ptr, 1, 0, 1), BAD_ADDRESS, "freed")
    refused(free(ptr), BAD_ADDRESS, "already been freed")


def test_any_memory_serves_a_queued_copy_and_a_model(board, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.placeholder(tf.float32, [2], "x"), "y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = ok(acl.mdl.load_from_file(str(tmp_path / "m.pb")))
    x, y, ptr = np.float32([1, 2]), np.zeros(2, np.float32), malloc(8)
    inputs, outputs = (dataset_of((acl.util.numpy_to_ptr(each), 8)) for each in (x, y))
    ok(acl.mdl.execute(model, inputs, outputs))
    ok(acl.rt.memcpy_async(ptr, 8, acl.util.numpy_to_ptr(y), 8, D2D, 0))
    ok(acl.rt.synchronize_stream(0))
    assert acl.util.ptr_to_numpy(ptr, (2,), FLOAT32).tolist() == [-1, -2]
    refused(acl.mdl.execute(model, dataset_of((64, 8)), outputs), BAD_ADDRESS, "can be read")


def test_the_mode_is_fixed_once_a_device_is_in_use(board, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_RUN_MODE", "host")
    assert ok(acl.rt.get_run_mode()) == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--run-mode device", "The chip is Ascend910."),
        ("--run-mode=device --soc Ascend310P3", "such as Ascend310 or Ascend310B1"),
        ("--run-mode board", "--run-mode must be 'host' or 'device'"),
    ],
)
def test_the_launcher_refuses_a_mode_that_the_chip_lacks(flags, words, monkeypatch, capsys):
    for name in ("NPU_BRIDGE_RUN_MODE", "NPU_BRIDGE_SOC"):
        monkeypatch.setenv(name, "")
    start_afresh()
    with pytest.raises(SystemExit):
        cli.main(["run", *flags.split()])
    assert words in capsys.readouterr().err
