"""Turns what a user has typed into a command, and the environment to run it in."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from npu_bridge.base import environment
from npu_bridge.launch import defaults, interpreters, toolkit


def prepare(words: list[str], cache: Path | None = None) -> tuple[list[str], dict[str, str]]:
    variables = environment.snapshot()
    # TF_ENABLE_ONEDNN_OPTS is left alone: oneDNN changes which ops fail and where NaNs appear.
    defaults.set_defaults(variables)
    interpreters.add_to(variables)
    toolkit.add_to(variables, cache)
    return command_line(words, variables["PATH"]), variables


def command_line(arguments: list[str], search_path: str) -> list[str]:
    """The command that runs `arguments`, which start with a flag, a script or a program."""
    first = arguments[0]
    path = Path(first)
    if first.startswith("-") or path.suffix in (".py", ".pyc", ".pyz", ".zip"):
        return [sys.executable, *arguments]
    if os.sep not in first and shutil.which(first, path=search_path):
        return arguments
    if path.is_dir():
        return [sys.executable, *arguments]
    if not path.is_file():
        return arguments

    # Scripts out of an archive have often lost their permission to execute.
    with path.open("rb") as file:
        first_line = file.readline(256).removeprefix(b"\xef\xbb\xbf")
    shebang = first_line if first_line.startswith(b"#!") else b""
    if b"python" in shebang:
        return [sys.executable, *arguments]
    if path.suffix in (".sh", ".bash") or b"bash" in shebang:
        return ["bash", *arguments]
    if shebang or first_line.startswith(b"\x7fELF"):
        return [os.path.join(os.curdir, first), *arguments[1:]]
    return [sys.executable, *arguments]
