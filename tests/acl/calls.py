"""Short forms of the calls that the tests make most, and the published numbers."""

import contextlib
import threading

import numpy as np

import acl
from npu_bridge import runtime
from npu_bridge.acl import lifetime
from npu_bridge.acl.core.contexts import find_stream

H2H, H2D, D2H, D2D = range(4)
CAPACITY = 64 * 1024**2

INVALID_PARAM = 100000
UNINITIALIZE = 100001
PARSE_MODEL = 100013
INPUT_NOT_MATCH = 100017
OUTPUT_NOT_MATCH = 100018
NOT_DYNAMIC = 100019
BAD_ADDRESS = 107000
NO_DEVICE = 107001
NO_CONTEXT = 107002
STREAM_CONTEXT = 107003
THREAD_SUBSCRIBE = 107012
BAD_HANDLE = 107017
UNSUPPORTED = 200006
NO_MEMORY = 207001
STILL_IN_USE = 207002


def start_afresh(**machine):
    lifetime.start_afresh()
    runtime.reset()
    runtime.configure(**machine)


def ok(result):
    *values, ret = result if isinstance(result, tuple) else (result,)
    assert ret == 0, acl.get_recent_err_msg()
    return values[0] if len(values) == 1 else values


def refused(result, status, words=""):
    ret = result[-1] if isinstance(result, tuple) else result
    assert (type(ret), ret) == (int, status), acl.get_recent_err_msg()
    assert words in acl.get_recent_err_msg()


def malloc(size):
    return ok(acl.rt.malloc(size, 0))


def upload(ptr, data):
    ok(acl.rt.memcpy(ptr, len(data), acl.util.bytes_to_ptr(data), len(data), H2D))
    return ptr


def download(ptr, size):
    array = np.empty(size, np.uint8)
    ok(acl.rt.memcpy(acl.util.numpy_to_ptr(array), size, ptr, size, D2H))
    return array.tobytes()


def free_bytes():
    return ok(acl.rt.get_mem_info(1))[0]


@contextlib.contextmanager
def paused(stream):
    """Work that is queued within the block starts after it."""
    gate = threading.Event()
    find_stream(stream).launch(gate.wait)
    try:
        yield
    finally:
        gate.set()


def dataset_of(*buffers):
    dataset = acl.mdl.create_dataset()
    for ptr, size in buffers:
        buffer = acl.create_data_buffer(ptr, size)
        assert acl.mdl.add_dataset_buffer(dataset, buffer) == (dataset, 0)
    return dataset


class Loaded:
    """A model with a buffer for each input and output, as the samples set it up."""

    def __init__(self, result):
        mdl = acl.mdl
        self.id, self.desc = ok(result), mdl.create_desc()
        ok(mdl.get_desc(self.desc, self.id))
        self.sources = self._buffers(mdl.get_num_inputs, mdl.get_input_size_by_index)
        self.targets = self._buffers(mdl.get_num_outputs, mdl.get_output_size_by_index)
        self.inputs, self.outputs = dataset_of(*self.sources), dataset_of(*self.targets)
        self.run = (self.id, self.inputs, self.outputs)

    def _buffers(self, count, size_of):
        sizes = [size_of(self.desc, index) for index in range(count(self.desc))]
        return [(malloc(size), size) for size in sizes]

    def feed(self, array, index=0):
        upload(self.sources[index][0], array.tobytes())

    def result(self, dtype=np.float32, index=0):
        dims = ok(acl.mdl.get_cur_output_dims(self.desc, index))["dims"]
        return np.ndarray(dims, dtype, download(*self.targets[index]))
