"""Bars this process and its children from writing outside some folders. It needs no privilege."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from npu_bridge.check.sandbox.guard import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _BENEATH = 1
#: The first version that can bar truncating, from Linux 6.2.
_NEEDED_VERSION = 3
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
#: Writing, truncating, and every way to make, remove and move an entry of a folder.
_ALL_WRITES = _WRITE_FILE | _TRUNCATE | sum(1 << bit for bit in range(4, 14))
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


def require() -> None:
    if libc("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) < _NEEDED_VERSION:
        raise OSError(errno.ENOSYS, "It takes Linux 6.2 or later")


def write_only_in(folders: Iterable[Path]) -> None:
    """Allow writes to `folders`, to harmless devices and to the terminal, and to nothing else.

    The thread must have given up new privileges. ``chmod`` and its like are not covered.
    """
    ruleset = libc("syscall", _CREATE_RULESET, struct.pack("Q", _ALL_WRITES), 8, 0)
    devices = [f"/dev/{name}" for name in _DEVICES] + ["/proc/self/fd/2"] * os.isatty(2)
    rules = [(str(folder), _ALL_WRITES) for folder in folders]
    rules += [(device, _WRITE_FILE | _TRUNCATE) for device in devices if os.path.exists(device)]
    for path, rights in rules:
        descriptor = os.open(path, os.O_PATH)
        libc("syscall", _ADD_RULE, ruleset, _BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    libc("syscall", _RESTRICT_SELF, ruleset, 0)
