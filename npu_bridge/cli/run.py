"""``npu-bridge run``: becomes the script's interpreter, in an environment prepared for it.

The launcher replaces its own process, so arguments, signals, tracebacks and the exit code are the
interpreter's own. TensorFlow 1 is put in place from inside: see `npu_bridge.cli.activation`.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from npu_bridge.cli import interpreters, job

_USAGE = """npu-bridge run [PYTHON_FLAGS] script.py [ARGS]
       npu-bridge run [PYTHON_FLAGS] -m module [ARGS]
       npu-bridge run bash train.sh [ARGS]"""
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
    if arguments[:1] == ["--"]:
        arguments = arguments[1:]
    if not arguments or not arguments[0]:
        parser.error("name a script, a module (-m) or a command to run")

    environment = dict(os.environ)
    job.set_defaults(environment)
    try:
        interpreters.add_to(environment)
        command = command_line(arguments, environment["PATH"])
        # Python ignores these two, and a shell would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"npu-bridge run: cannot run {arguments[0]!r}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE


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
