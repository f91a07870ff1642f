"""One writer at a time in a folder. The lock is on the folder itself, and ends with its process."""

from __future__ import annotations

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npu_bridge.base.messages import show
from npu_bridge.distributed import job, ranks
from npu_bridge.distributed.errors import CollectiveError, name_ranks
from npu_bridge.options import job_variables

_POLL_SECONDS = 0.01
#: By device and inode: the thread that has the turn, and the descriptor that holds the lock.
_held: dict[tuple[int, int, int], int] = {}


@contextmanager
def turn(folder: str | os.PathLike[str], *, to_read: bool = False) -> Iterator[bool]:
    """Gives False for a folder that cannot be locked, such as a bucket. Readers share a turn."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder or os.curdir, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            status = os.fstat(descriptor)
            key = threading.get_ident(), status.st_dev, status.st_ino
            if key not in _held:
                _lock(descriptor, fcntl.LOCK_SH if to_read else fcntl.LOCK_EX, folder)
                _held[key] = descriptor
                stack.callback(_unlock, key)
            is_locked = True
        except OSError:
            is_locked = False
        yield is_locked


def created(folder: str | bytes | os.PathLike[str]) -> Path:
    """The folder of a writer that would create it anyway. A URL is left alone."""
    text = os.fsdecode(folder)
    if "://" not in text:
        with suppress(OSError):
            os.makedirs(text, exist_ok=True)
    return Path(text)


def _lock(descriptor: int, kind: int, folder: str | os.PathLike[str]) -> None:
    limit, started = job_variables.execution_timeout(), time.monotonic()
    while time.monotonic() < started + limit:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        time.sleep(_POLL_SECONDS)
    meeting = job.current().meeting
    stuck = meeting.holding_up(ranks.members(ranks.WORLD)) if meeting else []
    raise CollectiveError(
        f"This process has waited {limit:g} s for {name_ranks(stuck) if stuck else 'another'} to "
        f"finish writing in {show(os.fspath(folder))}. HCCL_EXEC_TIMEOUT sets the wait."
    )


def _unlock(key: tuple[int, int, int]) -> None:
    if key in _held:
        fcntl.flock(_held.pop(key), fcntl.LOCK_UN)


def _let_go_in_child() -> None:
    """A loader that is forked during a save must not keep the lock if its parent is killed."""
    with open(os.devnull) as nothing:
        while _held:
            os.dup2(nothing.fileno(), _held.popitem()[1], inheritable=False)


os.register_at_fork(after_in_child=_let_go_in_child)
