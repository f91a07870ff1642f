"""The system calls that the guards intercept, with their numbers and arguments."""

from __future__ import annotations

import enum
import errno
import platform
from typing import NamedTuple

#: Seccomp's number for each machine, in the order of the numbers below.
_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


class Effect(enum.Enum):
    OPEN = enum.auto()
    TRUNCATE = enum.auto()
    MKDIR = enum.auto()
    #: Makes, moves or removes any other entry of a folder.
    ENTRY = enum.auto()
    #: Sets a mode, an owner, a time or an extended attribute.
    ATTRIBUTE = enum.auto()
    CHDIR = enum.auto()


class Syscall(NamedTuple):
    #: On x86-64 and on 64-bit Arm.
    numbers: tuple[int | None, int | None]
    effect: Effect
    #: A letter for each argument. d: a descriptor. p: a path. l: a path whose last link is not
    #: followed. s: another string. O: the flags of ``open``. A: ``AT_*`` flags. _: anything else.
    signature: str


FILE_CALLS = {
    "open": Syscall((2, None), Effect.OPEN, "pO"),
    "creat": Syscall((85, None), Effect.OPEN, "p"),
    "openat": Syscall((257, 56), Effect.OPEN, "dpO"),
    "truncate": Syscall((76, 45), Effect.TRUNCATE, "p"),
    "chdir": Syscall((80, 49), Effect.CHDIR, "p"),
    "mkdir": Syscall((83, None), Effect.MKDIR, "l"),
    "mkdirat": Syscall((258, 34), Effect.MKDIR, "dl"),
    "mknod": Syscall((133, None), Effect.ENTRY, "l"),
    "mknodat": Syscall((259, 33), Effect.ENTRY, "dl"),
    "rmdir": Syscall((84, None), Effect.ENTRY, "l"),
    "unlink": Syscall((87, None), Effect.ENTRY, "l"),
    "unlinkat": Syscall((263, 35), Effect.ENTRY, "dl"),
    "rename": Syscall((82, None), Effect.ENTRY, "ll"),
    "renameat": Syscall((264, 38), Effect.ENTRY, "dldl"),
    "renameat2": Syscall((316, 276), Effect.ENTRY, "dldl"),
    "link": Syscall((86, None), Effect.ENTRY, "ll"),
    "linkat": Syscall((265, 37), Effect.ENTRY, "dldlA"),
    "symlink": Syscall((88, None), Effect.ENTRY, "sl"),
    "symlinkat": Syscall((266, 36), Effect.ENTRY, "sdl"),
    "chmod": Syscall((90, None), Effect.ATTRIBUTE, "p"),
    "fchmod": Syscall((91, 52), Effect.ATTRIBUTE, "d"),
    "fchmodat": Syscall((268, 53), Effect.ATTRIBUTE, "dp"),
    "fchmodat2": Syscall((452, 452), Effect.ATTRIBUTE, "dp_A"),
    "chown": Syscall((92, None), Effect.ATTRIBUTE, "p"),
    "fchown": Syscall((93, 55), Effect.ATTRIBUTE, "d"),
    "lchown": Syscall((94, None), Effect.ATTRIBUTE, "l"),
    "fchownat": Syscall((260, 54), Effect.ATTRIBUTE, "dp__A"),
    "utime": Syscall((132, None), Effect.ATTRIBUTE, "p"),
    "utimes": Syscall((235, None), Effect.ATTRIBUTE, "p"),
    "futimesat": Syscall((261, None), Effect.ATTRIBUTE, "dp"),
    "utimensat": Syscall((280, 88), Effect.ATTRIBUTE, "dp_A"),
    "setxattr": Syscall((188, 5), Effect.ATTRIBUTE, "p"),
    "lsetxattr": Syscall((189, 6), Effect.ATTRIBUTE, "l"),
    "fsetxattr": Syscall((190, 7), Effect.ATTRIBUTE, "d"),
    "setxattrat": Syscall((463, 463), Effect.ATTRIBUTE, "dpA"),
    "removexattr": Syscall((197, 14), Effect.ATTRIBUTE, "p"),
    "lremovexattr": Syscall((198, 15), Effect.ATTRIBUTE, "l"),
    "fremovexattr": Syscall((199, 16), Effect.ATTRIBUTE, "d"),
    "removexattrat": Syscall((466, 466), Effect.ATTRIBUTE, "dpA"),
    "file_setattr": Syscall((469, 469), Effect.ATTRIBUTE, "dp__A"),
}

#: These change the whole machine without writing to a file.
MACHINE_CALLS = {
    "sethostname": (170, 161),
    "setdomainname": (171, 162),
    "settimeofday": (164, 170),
    "clock_settime": (227, 112),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "delete_module": (176, 106),
    "reboot": (169, 142),
}
SECCOMP, IO_URING_SETUP = (317, 277), (425, 425)


def machine() -> int:
    """Return seccomp's number for this machine's architecture."""
    if platform.machine() not in _MACHINES:
        raise OSError(errno.ENOSYS, "It takes x86-64 or 64-bit Arm")
    return _MACHINES[platform.machine()]


def number(numbers: tuple[int | None, int | None]) -> int | None:
    """Return the one of `numbers` that applies to this machine."""
    return numbers[list(_MACHINES.values()).index(machine())]
