"""Large ranges of host memory, which are checked by their mappings."""

import ctypes
import mmap

import pytest

from npu_bridge.acl.memory import pages

SIZE = 4 * 1024**2
NO_ACCESS = 0

libc = ctypes.CDLL(None)
libc.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def address_of(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


@pytest.mark.parametrize("offset", [0, SIZE // 2, SIZE - mmap.PAGESIZE])
@pytest.mark.parametrize("protection", [NO_ACCESS, mmap.PROT_READ])
def test_one_protected_page_decides_for_a_large_range(offset, protection):
    with mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE) as mapping:
        start = address_of(mapping)
        assert pages.is_accessible(start, SIZE, write=True)
        assert libc.mprotect(start + offset, mmap.PAGESIZE, protection) == 0
        assert not pages.is_accessible(start, SIZE, write=True)
        assert pages.is_accessible(start, SIZE, write=False) == (protection == mmap.PROT_READ)


def test_a_mapped_file_is_usable_only_up_to_its_end(tmp_path):
    with open(tmp_path / "data", "w+b") as file:
        file.truncate(SIZE)
        with mmap.mmap(file.fileno(), SIZE) as mapping:
            start = address_of(mapping)
            file.truncate(SIZE // 2)
            assert pages.is_accessible(start, SIZE // 2, write=False)
            assert not pages.is_accessible(start, SIZE, write=False)
