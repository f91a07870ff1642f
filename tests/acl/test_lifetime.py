import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

import acl
from npu_bridge import runtime
from tests.acl.calls import INVALID_PARAM, UNINITIALIZE, download, malloc, ok, paused, refused

CALLS = [
    call
    for module in (acl, acl.rt, acl.mdl, acl.media, acl.op, acl.blas, acl.prof)
    for name, call in vars(module).items()
    if name in getattr(module, "__all__", [name])
    if inspect.isfunction(call) and name not in ("__getattr__", "all_unsupported", "load_from_file")
]


def test_init_and_finalize_work_once():
    refused(acl.rt.set_device(0), UNINITIALIZE, "acl.init()")
    refused(acl.finalize(), UNINITIALIZE)
    assert acl.rt.get_run_mode() == (1, 0)
    ok(acl.init())
    refused(acl.init(), 100002)
    ok(acl.finalize())
    refused(acl.finalize(), 100037)
    refused(acl.init(), 100002)
    refused(acl.rt.set_device(0), UNINITIALIZE, "after acl.finalize()")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_is_read_however_it_was_saved(tmp_path, encoding, warnings_logged):
    (tmp_path / "acl.json").write_text('{\r\n"err_msg_mode": "1",\r\n}', encoding)
    ok(acl.init(str(tmp_path / "acl.json")))
    assert "no effect here: ['err_msg_mode']" in warnings_logged[0]


def test_a_bad_config_file_leaves_init_possible(tmp_path):
    path = tmp_path / "acl.json"
    refused(acl.init(str(path)), 100003, "does not exist")
    refused(acl.init(str(tmp_path)), 100003)
    refused(acl.init("a\0b"), 100003)
    refused(acl.init(3), INVALID_PARAM, "config_path")
    for text, cause in [("{", "line 1"), ("[]", "a JSON object")]:
        path.write_text(text)
        refused(acl.init(path), 100006, cause)
    ok(acl.init(""))


def test_finalize_reports_leaks_and_releases_them(stream, warnings_logged):
    malloc(100), malloc(28), acl.rt.malloc_host(5), acl.rt.create_event(), acl.mdl.create_dataset()
    ok(acl.finalize())
    (warning,) = warnings_logged
    assert warning.endswith(
        "2 buffers of acl.rt.malloc, 128 bytes; 1 buffer of acl.rt.malloc_host, 5 bytes; "
        "1 stream; 1 event; 1 dataset."
    )
    assert runtime.get_device(0).memory.used == 0


def test_finalize_finishes_queued_work_and_is_quiet_without_leaks(device, warnings_logged):
    array = np.zeros(8 * 1024**2, np.uint8)
    ok(acl.rt.memset_async(acl.util.numpy_to_ptr(array), array.size, 7, array.size, 0))
    ok(acl.finalize())
    assert array[-1] == 7
    assert warnings_logged == []


@pytest.mark.parametrize(
    "junk", [None, -1, 2**63, 10**5000, 1.5, "x", b"", [], np.ones(2)], ids=type
)
def test_no_argument_makes_a_call_raise(stream, junk):
    good = [0, 1, stream, malloc(64)]
    for call in CALLS:
        count = len(inspect.signature(call).parameters)
        for place in range(count):
            for other in good:
                ok(acl.rt.set_device(0))
                call(*[junk if index == place else other for index in range(count)])


def test_video_says_that_it_needs_a_card():
    with pytest.raises(NotImplementedError, match=r"acl\.media\.vdec_create_channel_desc"):
        acl.media.vdec_create_channel_desc()


def test_app_log_writes_warnings_and_errors(warnings_logged):
    for level in range(4):
        acl.app_log(level, f"100% of {level}")
    assert warnings_logged == ["npu_bridge: 100% of 2", "npu_bridge: 100% of 3"]


def test_a_forked_child_has_its_own_memory_and_none_of_the_queued_work(stream):
    ptr = malloc(4)
    with paused(stream):
        ok(acl.rt.memset_async(ptr, 4, 1, 2, stream))
        if (child := os.fork()) == 0:
            try:
                ok(acl.rt.memset_async(ptr + 2, 2, 2, 2, stream))
                ok(acl.rt.synchronize_stream(stream))
                assert download(ptr, 4) == b"\xff\xff\2\2"
                os._exit(acl.rt.free(ptr) != 0 or acl.finalize() != 0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    ok(acl.rt.synchronize_stream(stream))
    assert download(ptr, 4) == b"\1\1\xff\xff"


ENDS_WITHOUT_CLEANING_UP = """
import sys, time
import acl.rt
from acl import mdl, util
from acl.media import dvpp_malloc

class Resource:
    def __del__(self):
        print("released", acl.rt.destroy_stream(stream), acl.rt.reset_device(0), acl.finalize())

acl.init(), acl.rt.set_device(0)
stream, _ = acl.rt.create_stream()
ptr, _ = dvpp_malloc(8)
thread, _ = util.start_thread(time.sleep, 1000)
acl.rt.subscribe_report(thread, stream)
assert acl.rt.launch_callback(print, [], 1, stream) == 0
assert acl.rt.memset_async(ptr, 8, 0, 8, stream) == 0
resource = Resource()
assert not {"tensorflow", "npu_bridge.compat.tf1"} & set(sys.modules)
"""


@pytest.mark.parametrize("launcher", [[], ["-m", "npu_bridge", "run"]], ids=["python", "run"])
def test_a_program_ends_with_blocked_streams_and_without_tensorflow(tmp_path, launcher):
    (tmp_path / "script.py").write_text(ENDS_WITHOUT_CLEANING_UP)
    command = [sys.executable, *launcher, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout in ("", "released 0 0 0\n")  # Python does not promise to call __del__.
