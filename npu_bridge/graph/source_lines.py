"""The lines of the user's code at which ops were built."""

from __future__ import annotations

import functools
import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.compat.installed import is_installed

_NOT_THE_USERS = (
    f"{Path(__file__).parents[1]}{os.sep}",
    sysconfig.get_path("stdlib") + os.sep,
    "<",
)


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line}"


@functools.cache
def is_users(file: str) -> bool:
    is_generated = "__autograph_generated_" in file
    return not is_generated and not is_installed(file) and not file.startswith(_NOT_THE_USERS)


def users_frames(frames: Iterable[Any]) -> list[SourceLine]:
    """Give the user's part of a traceback, innermost first."""
    lines = [SourceLine(f.filename, f.lineno) for f in frames if is_users(f.filename)]
    return [SourceLine(os.path.abspath(file), line) for file, line in reversed(lines)]


def source_line_of(graph: Any, name: str) -> SourceLine | None:
    """Find the line that built the op `name`, or that calls the function that it is in."""
    return next(iter(users_frames(traceback_of(graph, name))), None)


def traceback_of(graph: Any, name: str) -> Iterable[Any]:
    """Give the stack that built the op `name`, or the call that it is in, outermost frame first."""
    while name:
        try:
            return graph.get_operation_by_name(name).traceback or ()
        except KeyError:
            name = name.rpartition("/")[0]
    return ()
