"""Locks on files and folders, which end with their process and never block a user's own lock.

Users lock with ``flock(1)``, so these are record locks, which are independent of it. A folder can
only have shared record locks. So a holder locks one byte, and then checks that nobody else has.
"""

from __future__ import annotations

import fcntl
import os
import random
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import inf

#: Writers lock this byte, and readers the next. No user's record lock starts this far out.
_WRITER = 2**62
_RECORD = struct.Struct("hhqqi")  # struct flock
_POLL_SECONDS = 0.01
#: Not the global generator, which the script may have seeded.
_jitter = random.SystemRandom()
#: The descriptor that holds each lock, by the thread and the folder's device and inode.
_held: dict[tuple[int, int, int], int] = {}


@contextmanager
def lock_folder(
    folder: str | os.PathLike[str], *, shared: bool = False, timeout: float = inf
) -> Iterator[bool]:
    """Hold the lock of `folder`, which is reentrant. Yields False if it cannot have one.

    Raises:
        TimeoutError: Another has held it for `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder or os.curdir, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            status = os.fstat(descriptor)
            key = threading.get_ident(), status.st_dev, status.st_ino
            if key not in _held:
                stack.callback(_held.pop, key, None)
                _held[key] = descriptor
                while not try_lock(descriptor, shared=shared):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    time.sleep(_POLL_SECONDS * _jitter.uniform(0.5, 1.5))
            is_locked = True
        except TimeoutError:
            raise
        except OSError:  # A bucket, or a file system without locks.
            is_locked = False
        yield is_locked


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Try to lock a file or folder that is open for reading. Closing it releases the lock."""
    _lock_byte(descriptor, fcntl.F_RDLCK, _WRITER + shared)
    if _is_locked_by_another(descriptor, _WRITER) or (
        not shared and _is_locked_by_another(descriptor, _WRITER + 1)
    ):
        _lock_byte(descriptor, fcntl.F_UNLCK, _WRITER + shared)
        return False
    return True


def _lock_byte(descriptor: int, kind: int, byte: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _RECORD.pack(kind, os.SEEK_SET, byte, 1, 0))


def _is_locked_by_another(descriptor: int, byte: int) -> bool:
    query = _RECORD.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
    kind, _, start, _, _ = _RECORD.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, query))
    return bool(kind != fcntl.F_UNLCK and start == byte)


def _release_in_child() -> None:
    """Release the locks in a forked child, such as a data loader started during a save."""
    with open(os.devnull) as nothing:
        while _held:
            os.dup2(nothing.fileno(), _held.popitem()[1], inheritable=False)


os.register_at_fork(after_in_child=_release_in_child)
