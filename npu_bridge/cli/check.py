"""``npu-bridge check``: runs a script for a few steps, and reports what to fix."""

from __future__ import annotations

import argparse
import re
import signal
import sys
from pathlib import Path

from npu_bridge.accuracy import mixlist
from npu_bridge.base.messages import show
from npu_bridge.check import supervisor

_USAGE = """npu-bridge check [OPTIONS] script.py [ARGS]
       npu-bridge check [OPTIONS] -m module [ARGS]
       npu-bridge check [OPTIONS] bash train.sh [ARGS]"""
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-bridge check",
        usage=_USAGE,
        description="Run a script for a few steps, and report what to fix before it runs on a "
        "card. Your files stay as they are. The exit code is 1 if there is an error. Options go "
        "before the script: all that follows it is its own.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--steps", type=_positive, default=10, metavar="N", help="steps to run (default: 10)")
    add("--json", action="store_true", help="print the report as JSON")
    add(
        "--mixlist",
        type=Path,
        default=mixlist.DEFAULT_PATH,
        metavar="FILE",
        help="where to write a suggested modify_mixlist; no file is overwritten "
        "(default: %(default)s)",
    )
    files = parser.add_mutually_exclusive_group().add_argument
    files("--keep", type=Path, metavar="DIR", help="a new folder for all that the script writes")
    files("--unprotected", action="store_true", help="let the script change real files")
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

    for number in (signal.SIGTERM, signal.SIGHUP):  # The script must not outlive the command.
        signal.signal(number, signal.default_int_handler)
    try:
        report = supervisor.check(
            words, options.steps, keep=options.keep, unprotected=options.unprotected
        )
    except (ValueError, supervisor.UnprotectedError) as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"cannot run {show(words[0])}: {error}")
    except KeyboardInterrupt:
        return _INTERRUPTED

    if report.mixlist:
        try:
            report.mixlist_path = str(mixlist.write(report.mixlist, options.mixlist))
        except (OSError, ValueError) as error:
            print(f"npu-bridge check: cannot write the suggested file: {error}", file=sys.stderr)
    print(report.to_json() if options.json else f"\n{report.to_text()}")
    return int(report.has_errors)
