"""Keeps ranks that share a folder from writing over each other's checkpoints and event files.

There is no barrier here, since many scripts save on rank 0 alone. Savers take turns, and a
checkpoint that one rank has just written is not written again by the others.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import inspect
import numbers
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed import job, ranks
from npu_bridge.distributed.notes import read_note, write_note

#: How often this rank has saved under each name.
_saves: Counter[str] = Counter()


@functools.cache
def install() -> None:
    tf.train.Saver.save = _in_turn(tf.train.Saver.save)
    tf.summary.FileWriter.__init__ = _with_own_file(tf.summary.FileWriter.__init__)


def _in_turn(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def save(
        saver: Any, sess: Any, save_path: Any, global_step: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        write = functools.partial(stock, saver, sess, save_path, global_step, *args, **kwargs)
        meeting = job.current().meeting if ranks.get_rank_size() > 1 else None
        if meeting is None:
            return write()
        if not (global_step is None or isinstance(global_step, numbers.Integral)):
            global_step = tf.train.global_step(sess, global_step)
        name = f"{socket.gethostname()} {os.path.realpath(save_path)} {global_step}"
        _saves[name] += 1
        record = meeting.folder / f"saved-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.json"
        with _locked(os.path.dirname(save_path)):
            note = read_note(record)
            if note and note["count"] >= _saves[name]:
                prefix = os.fspath(save_path) + note["suffix"]
                saver._RecordLastCheckpoint(prefix)  # So that whoever saves next prunes it in time.
                saver._MaybeDeleteOldCheckpoints()
                return prefix
            prefix = write()
            suffix = (prefix or "").removeprefix(os.fspath(save_path))
            with contextlib.suppress(OSError):  # Rank 0 may have ended, and cleared the folder.
                write_note(record, {"count": _saves[name], "suffix": suffix})
            return prefix

    return save


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # A bucket, or a file system without locks.
            descriptor = os.open(folder or os.curdir, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _with_own_file(stock: Callable[..., None]) -> Callable[..., None]:
    """An event file is named by the second and the host, which ranks have in common."""

    @functools.wraps(stock)
    def initialize(*args: Any, **kwargs: Any) -> None:
        if rank := ranks.world_rank():
            call = inspect.signature(stock).bind(*args, **kwargs)
            suffix = call.arguments.get("filename_suffix") or ""
            call.arguments["filename_suffix"] = f".rank{rank}{suffix}"
            args, kwargs = call.args, call.kwargs
        stock(*args, **kwargs)

    return initialize
