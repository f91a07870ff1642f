"""What the guards have in common."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Order(NamedTuple):
    """What is to run."""

    command: list[str]
    environment: dict[str, str]
    folder: str
    #: A private folder. Its ``reports`` is the one place where what the command writes is real.
    outbox: str

    def paths(self) -> list[Path]:
        """The absolute paths among the arguments, also after ``--flag=``."""
        values = (word if word.startswith("/") else word.partition("=")[2] for word in self.command)
        return [Path(os.path.normpath(value)) for value in values if value.startswith("/")]


class Guard:
    """This one guards nothing. The others raise ``OSError`` if the machine does not allow them."""

    def __init__(self, order: Order, scratch: Path) -> None:
        """`scratch` is an empty folder. No file of the user's is ever mounted below it."""
        #: As the command must be started.
        self.order = order
        #: What the command sees in front of the real paths.
        self.prefix = ""

    def enter(self) -> None:
        """Called in the command's process, before it starts."""

    def written(self) -> Iterator[tuple[Path, Path]]:
        """For each file that the command has written: the path that it meant, and where it is."""
        yield from ()


def libc(function: str, *arguments: Any) -> int:
    """Call the C library. Numbers are passed as longs, and paths as bytes."""
    converted = [
        ctypes.c_long(a)
        if isinstance(a, int)
        else os.fsencode(a)
        if isinstance(a, str | Path)
        else a
        for a in arguments
    ]
    result = int(getattr(ctypes.CDLL(None, use_errno=True), function)(*converted))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def files_below(folder: Path) -> Iterator[Path]:
    """The regular ones. No link is followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return (path for path in paths if not path.is_symlink() and path.is_file())
