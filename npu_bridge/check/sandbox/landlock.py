"""Bars this process and its children from writing outside some folders. It takes no privilege."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

from npu_bridge.check.sandbox.guard import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _BENEATH = 1
#: The first version that can bar truncating, from Linux 6.2.
_NEEDED_VERSION = 3
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
#: Those two, and every way to make, remove and move an entry of a folder.
_ALL_WRITES = _WRITE_FILE | _TRUNCATE | sum(1 << bit for bit in range(4, 14))
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts")

_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _SKIP_WITH_ERRNO = 0x7FFF0000, 0x50000
_IO_URING_SETUP = 425
#: By machine: its number for seccomp, and the calls that set a mode, an owner, a time or an ACL.
_SETS_ATTRIBUTE = {
    "x86_64": (
        0xC000003E,
        (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280),
    ),
    "aarch64": (0xC00000B7, (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88)),
}
_SETS_ATTRIBUTE_EVERYWHERE = (452, 463, 466)


def require() -> None:
    version = libc("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    if version < _NEEDED_VERSION or platform.machine() not in _SETS_ATTRIBUTE:
        raise OSError(errno.ENOSYS, "It takes Linux 6.2 or later, on x86-64 or 64-bit Arm")


def write_only_in(folders: Iterable[Path]) -> None:
    ruleset = libc("syscall", _CREATE_RULESET, struct.pack("Q", _ALL_WRITES), 8, 0)
    rules = [(str(folder), _ALL_WRITES) for folder in folders]
    rules += [(device, _WRITE_FILE | _TRUNCATE) for device in _DEVICES if os.path.exists(device)]
    for path, rights in rules:
        descriptor = os.open(path, os.O_PATH)
        libc("syscall", _ADD_RULE, ruleset, _BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    libc("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    libc("syscall", _RESTRICT_SELF, ruleset, 0)
    # Landlock lets chmod and its kin through. Seccomp sees no paths, so it skips them all.
    calls = (*_SETS_ATTRIBUTE[platform.machine()][1], *_SETS_ATTRIBUTE_EVERYWHERE)
    skip_calls(dict.fromkeys(calls, 0) | {_IO_URING_SETUP: errno.ENOSYS})


def skip_calls(answers: Mapping[int, int]) -> None:
    """Have these system calls do nothing, and give this ``errno``. With 0 they seem to succeed."""
    machine = _SETS_ATTRIBUTE[platform.machine()][0]
    libc("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, machine),
        (_RETURN, 0, 0, _SKIP_WITH_ERRNO | errno.ENOSYS),  # A 32-bit program has other numbers.
        (_LOAD, 0, 0, 0),
    ]
    for call, answer in answers.items():
        program += [(_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, _SKIP_WITH_ERRNO | answer)]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    libc("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))
