"""Opens files so that a write to a bucket takes effect whole or not at all."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from npu_bridge.base.files import atomic_path
from npu_bridge.launch.packages.moxing.buckets import Url, is_remote, local, writable


@contextmanager
def opened(url: Url, mode: str, *args: Any, **kwargs: Any) -> Iterator[IO[Any]]:
    """`open`, except that an error undoes what was written."""
    path = local(url) if "r" in mode else writable(url)
    if "a" in mode:  # In place, so that ranks can add to one log.
        with open(path, "ab") as probe:
            length = os.fstat(probe.fileno()).st_size
        try:
            with open(path, mode, *args, **kwargs) as file:
                yield file
        except OSError:
            os.truncate(path, length)
            raise
    elif "r" in mode and "+" not in mode:
        with open(path, mode, *args, **kwargs) as file:
            yield file
    else:
        if "x" in mode and os.path.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(url))
        with atomic_path(path, syncs=is_remote(url)) as temporary:
            if "r" in mode:
                shutil.copyfile(path, temporary)
            with open(temporary, mode, *args, **kwargs) as file:
                yield file


class File:
    """An open file. In a bucket, it replaces the object when closed, unless a write failed."""

    def __init__(self, name: Url, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if "b" not in mode and len(args) < 2:
            kwargs.setdefault("encoding", "utf-8")
        self.name, self._stack = name, ExitStack()
        path = name if is_remote(name) else local(name) if "r" in mode else writable(name)
        opener: Any = opened if is_remote(name) else open
        self._file = self._stack.enter_context(opener(path, mode, *args, **kwargs))
        weakref.finalize(self, self._stack.close)  # Scripts leave files open.

    def size(self) -> int:
        self.flush()
        return os.fstat(self.fileno()).st_size

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> File:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception | KeyboardInterrupt):
            # This drops a new object, and keeps the lines added to a log.
            self._close_after_error(RuntimeError())
        self.close()

    def __iter__(self) -> File:
        return self

    def __next__(self) -> Any:
        return next(self._file)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._file, name)
        return functools.partial(self._call, member) if callable(member) else member

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
                self._close_after_error(OSError())
            raise

    def _close_after_error(self, cause: Exception) -> None:
        """Close the file as `opened` does after `cause`. The script's own error goes on."""
        with suppress(OSError, type(cause)), self._stack:
            raise cause
