"""The base class of the guards, and the helpers that they share."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Command(NamedTuple):
    """The command that a guard runs."""

    words: list[str]
    environment: dict[str, str]
    folder: str
    #: A temporary folder. Only writes to its ``reports`` reach the real file system.
    private: str

    def paths(self) -> list[Path]:
        """Return the absolute paths among the arguments, also after ``--flag=``."""
        values = (word if word.startswith("/") else word.partition("=")[2] for word in self.words)
        return [Path(os.path.normpath(value)) for value in values if value.startswith("/")]


class Guard:
    """Runs a command unguarded. A subclass raises ``OSError`` if the machine does not allow it."""

    def __init__(self, command: Command, scratch: Path) -> None:
        """Set up the guard in `scratch`, an empty folder below which no user's file is mounted."""
        #: The command to start. A guard may change its paths.
        self.command = command
        #: What the command sees in front of the real paths.
        self.prefix = ""
        #: Calls a function in the thread that must start the command.
        self._call: Callable[[Callable[[], Any]], Any] = lambda function: function()

    def start(self, stdin: int, output: int) -> int:
        """Start the command, and return its process id."""

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                self.command.words,
                env=self.command.environment,
                cwd=self.command.folder,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=self._enter,
            )

        self._process = self._call(start)  # Kept, or its finalizer would reap the process.
        return int(self._process.pid)

    def written(self) -> Iterator[tuple[Path, Path]]:
        """Yield each file that the command has written: the path that it meant, and where it is."""
        yield from ()

    def close(self) -> None:
        """Remove what the command has left outside the scratch folder."""

    def _enter(self) -> None:
        """Confine the command's process, before it starts."""


def libc(function: str, *arguments: Any) -> int:
    """Call the C library. Numbers are passed as longs, and paths as bytes."""
    encoded = (os.fsencode(a) if isinstance(a, str | Path) else a for a in arguments)
    converted = [ctypes.c_long(a) if isinstance(a, int) else a for a in encoded]
    result = int(getattr(ctypes.CDLL(None, use_errno=True), function)(*converted))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def is_kernel_setting(path: Path) -> bool:
    """Whether a resolved path is in ``/sys``, or in ``/proc`` but not in a process's folder."""
    top, name = (*path.parts, "", "")[1:3]
    return top == "sys" or (top == "proc" and not name.isdigit())


def files_below(folder: Path) -> Iterator[Path]:
    """Yield the regular files in a tree. No link is followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return (path for path in paths if not os.path.islink(path) and os.path.isfile(path))


def remove(path: Path) -> None:
    """Remove a file or a tree, read-only folders included. No link is followed."""
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                    folder.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
