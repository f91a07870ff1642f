"""``npu-bridge check``: runs a script for a few steps, and reports what to fix."""

from __future__ import annotations

import argparse
import itertools
import os
import re
import signal
import sys
from pathlib import Path

from npu_bridge.base.messages import show
from npu_bridge.check import supervisor
from npu_bridge.cli import interpreters, job, run

_USAGE = """npu-bridge check [OPTIONS] script.py [ARGS]
       npu-bridge check [OPTIONS] -m module [ARGS]
       npu-bridge check [OPTIONS] bash train.sh [ARGS]"""
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-bridge check",
        usage=_USAGE,
        description="Run a script for a few steps, and report what to fix before it runs on a "
        "card. Checkpoints stay as they are. The exit code is 1 if there is an error. Options go "
        "before the script: all that follows it is its own.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--steps", type=_positive, default=10, metavar="N", help="steps to run (default: 10)")
    add("--json", action="store_true", help="print the report as JSON")
    add(
        "--mixlist",
        type=Path,
        default=Path("suggested_mixlist.json"),
        metavar="FILE",
        help="where to write a suggested modify_mixlist; no file is overwritten "
        "(default: %(default)s)",
    )
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer >= 1. Received: {show(text)}")
    return int(text)


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if options.module:
        words = ["-m", *options.module, *options.command]
    if not words or not words[0]:
        parser.error("name a script, a module (-m) or a command to check")

    environment = dict(os.environ)
    job.set_defaults(environment)
    for number in (signal.SIGTERM, signal.SIGHUP):  # The script must not outlive the command.
        signal.signal(number, signal.default_int_handler)
    try:
        interpreters.add_to(environment)
        command = run.command_line(words, environment["PATH"])
        if _is_out_of_reach(command):
            parser.error("Python's -E, -I and -S would run the script in full, and unprotected")
        report = supervisor.check(command, environment, options.steps)
    except OSError as error:
        parser.error(f"cannot run {show(words[0])}: {error.strerror}")
    except KeyboardInterrupt:
        return _INTERRUPTED

    if report.mixlist:
        try:
            report.mixlist_path = str(supervisor.write_mixlist(report.mixlist, options.mixlist))
        except (OSError, ValueError) as error:
            print(f"npu-bridge check: cannot write the suggested file: {error}", file=sys.stderr)
    print(report.to_json() if options.json else f"\n{report.to_text()}")
    return int(report.has_errors)


def _is_out_of_reach(command: list[str]) -> bool:
    """Whether `command` starts a Python that ignores the launcher's start-up code."""
    flags = itertools.takewhile(lambda word: word.startswith("-") and word != "-m", command[1:])
    is_python = Path(command[0]).name.startswith("python")
    return is_python and any(re.match(r"-[bBdOqsuv]*[EIS]", flag) for flag in flags)
