"""``npu-bridge run``: becomes the script's interpreter, in an environment prepared for it.

The launcher replaces its own process, so arguments, signals, tracebacks and the exit code are the
interpreter's own. TensorFlow is put in place from inside: see `npu_bridge.launch.activation`.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import signal
import sys

from npu_bridge.base.messages import show
from npu_bridge.cli.arguments import (
    add_dialect,
    add_ranks,
    add_run_mode,
    add_soc,
    export_dialect,
    export_run_mode,
    export_soc,
)
from npu_bridge.distributed.errors import NEEDS_EXTRA
from npu_bridge.launch.command import prepare
from npu_bridge.launch.ranks import run_ranks

_USAGE = """npu-bridge run [PYTHON_FLAGS] script.py [ARGS]
       npu-bridge run [PYTHON_FLAGS] -m module [ARGS]
       npu-bridge run bash train.sh [ARGS]
       npu-bridge run -n RANKS ...      (any of these, once for each device)"""
_WITH_VALUE = ("-n", "--ranks", "--run-mode", "--soc", "--tensorflow")
_OWN_OPTIONS = ("-h", "--help", *_WITH_VALUE)
# A shell's exit codes.
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge run",
        usage=_USAGE,
        description="Run a script with TensorFlow 1.15 or 2.6 and the emulated NPU in place, "
        "in its own interpreter and in every Python that it starts.",
    )
    add_ranks(parser)
    add_soc(parser)
    add_run_mode(parser)
    add_dialect(parser)
    # Only the first options are ours. The rest, Python's flags included, belong to the command.
    count = 0
    while count < len(arguments) and arguments[count].startswith(_OWN_OPTIONS):
        count += 2 if arguments[count] in _WITH_VALUE else 1
    options, arguments = parser.parse_args(arguments[:count]), arguments[count:]
    export_dialect(parser, options.tensorflow)
    export_soc(parser, options.soc)
    export_run_mode(parser, options.run_mode)
    if arguments[:1] == ["--"]:
        arguments = arguments[1:]
    if not arguments or not arguments[0]:
        parser.error("name a script, a module (-m) or a command to run")

    try:
        command, environment = prepare(arguments)
        if options.ranks is not None:
            return _run_ranks(command, environment, options.ranks)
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
