import ctypes
import mmap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import acl
from npu_bridge.acl.memory import exported_buffers, pages
from tests.acl.calls import (
    BAD_ADDRESS,
    CAPACITY,
    D2D,
    D2H,
    H2D,
    H2H,
    INVALID_PARAM,
    NO_MEMORY,
    STILL_IN_USE,
    download,
    free_bytes,
    malloc,
    ok,
    paused,
    refused,
    start_afresh,
    upload,
)

rt, util = acl.rt, acl.util
pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("size", [1, 5000, 7 * 1024**2 + 3])
def test_fresh_device_memory_is_junk_around_what_is_written(size):
    ptr, start, count = malloc(size), size // 7, size * 2 // 3
    ok(rt.memset(ptr + start, count, 0x100, count))
    assert download(ptr, size) == b"\xff" * start + bytes(count) + b"\xff" * (size - start - count)


def test_a_device_larger_than_the_host_can_be_filled():
    size = 2 * pages.HOST_BYTES
    start_afresh(device_memory=size)
    ok(acl.init()), ok(rt.set_device(0))
    ptr = malloc(size)
    assert download(ptr + size - 2, 2) == b"\xff\xff"
    refused(rt.malloc(1, 0), NO_MEMORY, "out of memory")
    refused(rt.malloc_host(size), NO_MEMORY, "more than the host's")


@pytest.mark.parametrize("size", [0, -1, 2**64, 8.0, "8"])
def test_a_bad_size_charges_nothing(size):
    for result in (rt.malloc(size, 0), rt.malloc_host(size), acl.media.dvpp_malloc(size)):
        assert result == (0, INVALID_PARAM)
    assert free_bytes() == CAPACITY


def test_results_can_be_copied_into_a_bytes_object():
    data = np.zeros(3, np.uint8).tobytes()
    ptr = util.bytes_to_ptr(data)
    assert type(ptr) is int
    ok(rt.memcpy(ptr, 3, upload(malloc(3), b"abc"), 3, D2H))
    assert data == b"abc"


@pytest.mark.parametrize(
    "lend", [lambda: bytes(8), lambda: np.zeros(8, np.uint8), lambda: np.frombuffer(bytearray(8))]
)
def test_a_copy_stops_at_the_end_of_an_exported_object(lend):
    held, device = lend(), malloc(64)
    ptr = util.bytes_to_ptr(held) if isinstance(held, bytes) else util.numpy_to_ptr(held)
    refused(rt.memcpy(ptr, 64, device, 9, D2H), BAD_ADDRESS, "1 bytes past the end")
    refused(rt.memcpy(ptr, 4, device, 8, D2H), INVALID_PARAM, "at most dst_max")
    assert bytes(held) == bytes(8)


def test_the_bytes_objects_that_python_shares_are_never_written():
    shared, own, empty = b"abc"[:1], bytes(1), b""
    refused(rt.memset(util.bytes_to_ptr(shared), 1, 7, 1), BAD_ADDRESS, "shares")
    refused(rt.memset(util.bytes_to_ptr(empty), 1, 7, 1), BAD_ADDRESS, "past the end")
    assert not util.ptr_to_numpy(util.bytes_to_ptr(shared), (1,), 2).flags.writeable
    ok(rt.memcpy(util.bytes_to_ptr(own), 1, util.bytes_to_ptr(shared), 1, H2H))
    assert own[0] == shared[0] == 97


def test_a_pointer_into_a_dropped_object_is_refused():
    for ptr in (util.bytes_to_ptr(bytes(100)), util.numpy_to_ptr(np.zeros(100))):
        refused(rt.memset(ptr, 1, 0, 1), BAD_ADDRESS, "dropped")
        with pytest.raises(ValueError, match="in a variable"):
            util.ptr_to_bytes(ptr, 1)
    array = np.zeros((2, 2), np.uint8)
    ok(rt.memset(util.numpy_to_ptr(array[1]), 2, 7, 2))  # The view is gone, and the array is not.
    assert array.tolist() == [[0, 0], [7, 7]]


@pytest.mark.parametrize(("size", "count"), [(8, 5000), (4 * 1024**2, 40)])
def test_dropped_objects_are_let_go(size, count):
    kept = np.zeros(1, np.uint8)
    ptr, references = util.numpy_to_ptr(kept), []
    for _ in range(count):
        array = np.empty(size, np.uint8)
        util.numpy_to_ptr(array)
        references.append(weakref.ref(array))
    held = sum(reference() is not None for reference in references)
    assert held <= 3 * min(exported_buffers.KEPT_OBJECTS, exported_buffers.KEPT_BYTES // size)
    refused(rt.memset(ptr, 2, 0, 2), BAD_ADDRESS, "past the end")


@pytest.mark.parametrize("old_kernel", [False, True])
def test_other_host_memory_is_used_only_as_far_as_the_system_allows(old_kernel, monkeypatch):
    if old_kernel:
        monkeypatch.setattr(pages, "_madvise_succeeds", lambda *_: False)
    page = mmap.PAGESIZE
    array = np.frombuffer(mmap.mmap(-1, 602 * page), np.uint8)
    array[:], ptr, device = 5, array.ctypes.data, malloc(array.size)
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    assert (
        protect(ptr + 600 * page, page, mmap.PROT_READ) == protect(ptr + 601 * page, page, 0) == 0
    )

    ok(rt.memcpy(device, array.size, ptr + 1, 601 * page - 1, H2D))
    refused(rt.memcpy(device, array.size, ptr + 1, 601 * page, H2D), BAD_ADDRESS, "can be read")
    refused(rt.memset(ptr + 1, array.size, 7, 600 * page), BAD_ADDRESS, "can be written")
    assert np.all(array[: 601 * page] == 5)
    ok(rt.memset(ptr + 1, array.size, 7, 600 * page - 1))
    assert array[[0, 1, 600 * page - 1, 600 * page]].tolist() == [5, 7, 7, 5]
    for wild in (1, 12345, 2**47 - 1, 2**62 + 2**60, 2**63 - 2, 2**64 - 1):
        refused(rt.memcpy(device, 8, wild, 8, H2D), BAD_ADDRESS)
        refused(rt.memset_async(wild, 8, 0, 8, 0), BAD_ADDRESS)
        with pytest.raises(ValueError, match="is not memory"):
            util.ptr_to_bytes(wild, 8)


def test_a_lent_mapping_can_be_closed_and_is_not_written_if_read_only():
    mapping = mmap.mmap(-1, 8, prot=mmap.PROT_READ)
    array = np.frombuffer(mapping, np.uint8)
    refused(rt.memset(util.numpy_to_ptr(array), 8, 0, 8), BAD_ADDRESS, "can be written")
    del array
    mapping.close()


def test_the_host_cannot_read_device_memory():
    ptr = malloc(8)
    assert not pages.is_accessible(ptr, 1, write=False)
    with pytest.raises(ValueError, match="is device memory"):
        util.ptr_to_bytes(ptr, 8)
    with pytest.raises(ValueError, match="is device memory"):
        util.ptr_to_numpy(ptr, (2,), 11)


def test_ptr_to_numpy_gives_a_view_that_stays_safe():
    ptr = ok(rt.malloc_host(8))
    view = util.ptr_to_numpy(ptr, (1, 2), 5)
    view[0] = 1, 2
    assert util.ptr_to_bytes(ptr, 8) == np.int32([1, 2]).tobytes()
    assert util.numpy_to_ptr(view) == ptr
    with pytest.raises(ValueError, match="past the end"):
        util.ptr_to_numpy(ptr, (3,), 5)
    with pytest.raises(ValueError, match="npy_type"):
        util.ptr_to_numpy(ptr, (1,), np.dtype(object).num)
    start_afresh()
    assert view.tolist() == [[1, 2]]


def test_only_contiguous_arrays_of_numbers_have_a_pointer():
    columns = np.arange(4, dtype=np.uint8).reshape(2, 2).T
    with pytest.raises(ValueError, match="numpy_contiguous_to_ptr"):
        util.numpy_to_ptr(columns)
    ptr, copy = util.numpy_contiguous_to_ptr(columns)
    assert util.ptr_to_bytes(ptr, 4) == copy.tobytes() == b"\0\2\1\3"
    for call, value in [(util.numpy_to_ptr, np.array([None])), (util.bytes_to_ptr, "text")]:
        with pytest.raises(TypeError, match="must be"):
            call(value)


@pytest.mark.parametrize("kind", range(5))
def test_a_copy_goes_by_its_addresses_unless_it_is_queued(kind):
    device, data = malloc(2), bytes([kind, 7])
    arguments = device, 2, util.bytes_to_ptr(data), 2, kind
    ok(rt.memcpy(*arguments))
    assert download(device, 2) == data
    assert rt.memcpy_async(*arguments, 0) == (0 if kind in (H2D, 4) else BAD_ADDRESS)
    ok(rt.synchronize_stream(0))


def test_a_copy_that_over_reads_its_host_buffer_takes_what_is_there(warnings_logged):
    device, data = malloc(8), b"abcd"
    ok(rt.memcpy(device, 8, util.bytes_to_ptr(data) + 1, 8, H2D))
    assert download(device, 8) == b"bcd" + b"\xff" * 5
    assert "8 bytes reads past the end of its host buffer, which has 3" in warnings_logged[0]
    refused(rt.memcpy(malloc(9), 9, device, 9, 3), BAD_ADDRESS, "past the end")


@pytest.mark.parametrize("size", [100, 40_000])
def test_freed_host_memory_is_known_and_does_not_pile_up(size):
    pointers = []
    for _ in range(1000):
        pointers.append(ok(rt.malloc_host(size)))
        ok(rt.free_host(pointers[-1]))
    assert len(set(pointers)) < 300
    assert len(set(pointers[-200:])) == 200
    refused(rt.memset(pointers[0] + 1, 1, 0, 1), BAD_ADDRESS, "has been freed")


def test_memory_that_queued_work_needs_is_not_freed(stream):
    device, host, data = malloc(4), ok(rt.malloc_host(4)), np.uint8([1, 2, 3, 4])
    with paused(stream):
        ok(rt.memcpy_async(device, 4, util.numpy_to_ptr(data), 4, H2D, stream))
        ok(rt.memcpy_async(host, 4, device, 4, D2H, stream))
        del data
        refused(rt.free(device), STILL_IN_USE, "Synchronize")
        refused(rt.free_host(host), STILL_IN_USE)
    ok(rt.synchronize_stream(stream))
    assert util.ptr_to_bytes(host, 4) == b"\1\2\3\4"
    ok(rt.free(device)), ok(rt.free_host(host))


def test_only_queued_copies_on_the_device_must_be_aligned(stream):
    ptr = upload(malloc(128), bytes(range(128)))
    refused(rt.memcpy_async(ptr + 1, 8, ptr, 8, D2D, stream), 107008, "multiple of 64")
    ok(rt.memcpy(ptr + 1, 8, ptr, 3, D2D))
    ok(rt.memcpy_async(ptr + 64, 8, ptr, 4, D2D, stream))
    ok(rt.synchronize_stream(stream))
    assert download(ptr + 64, 5) == b"\0\0\1\2\x44"


def test_threads_allocate_and_copy_at_once():
    def work(number):
        ok(rt.set_device(0))
        for size in range(2, 20_000, 97):
            data = bytes([number]) * size
            ptr = upload(malloc(size), data)
            assert download(ptr, size) == data
            ok(rt.free(ptr))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert free_bytes() == CAPACITY
