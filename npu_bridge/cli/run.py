"""``npu-bridge run``: becomes the script's interpreter, in an environment prepared for it.

The launcher replaces its own process, so arguments, signals, tracebacks and the exit code are the
interpreter's own. TensorFlow 1 is put in place from inside: see `npu_bridge.launch.activation`.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import shutil
import signal
import sys
from pathlib import Path

from npu_bridge.base.messages import show
from npu_bridge.launch import interpreters
from npu_bridge.launch import defaults
from npu_bridge.launch.ranks import MAX_RANKS, run_ranks
from npu_bridge.distributed.errors import NEEDS_EXTRA

_USAGE = """npu-bridge run [PYTHON_FLAGS] script.py [ARGS]
       npu-bridge run [PYTHON_FLAGS] -m module [ARGS]
       npu-bridge run bash train.sh [ARGS]
       npu-bridge run -n RANKS ...      (any of these, once for each device)"""
# A shell's exit codes.
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge run",
        usage=_USAGE,
        description="Run a script with TensorFlow 1 and the emulated NPU in place, in its own "
        "interpreter and in every Python that it starts.",
    )
    if arguments[:1] in (["-h"], ["--help"]):
        parser.parse_args(arguments[:1])
    size = None
    if arguments and (option := re.fullmatch(r"(?:-n|--ranks)=?([0-9]*)", arguments[0])):
        text, arguments = (
            (option[1], arguments[1:]) if option[1] else ("".join(arguments[1:2]), arguments[2:])
        )
        if not re.fullmatch("[0-9]{1,4}", text) or not 1 <= int(text) <= MAX_RANKS:
            parser.error(
                f"-n must be a number of ranks from 1 to {MAX_RANKS}. Received: {show(text)}"
            )
        size = int(text)
    if arguments[:1] == ["--"]:
        arguments = arguments[1:]
    if not arguments or not arguments[0]:
        parser.error("name a script, a module (-m) or a command to run")

    environment = dict(os.environ)
    defaults.set_defaults(environment)
    try:
        interpreters.add_to(environment)
        command = command_line(arguments, environment["PATH"])
        if size is not None:
            return _run_ranks(command, environment, size)
        # Python ignores these two, and a shell would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"npu-bridge run: cannot run {show(arguments[0])}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE


def _run_ranks(command: list[str], environment: dict[str, str], size: int) -> int:
    if size > 1 and importlib.util.find_spec("xoscar") is None:
        print(f"npu-bridge run: {NEEDS_EXTRA}", file=sys.stderr)
        return 1
    return run_ranks(command, environment, size)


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
