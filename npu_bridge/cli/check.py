"""``npu-bridge check``: runs a script for a few steps, and reports what to fix."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
import time
import traceback
from pathlib import Path

from npu_bridge.base import files
from npu_bridge.base.environment import variable
from npu_bridge.base.messages import show
from npu_bridge.check.command import supervisor
from npu_bridge.check.command.project_settings import ProjectSettings
from npu_bridge.check.report import ci_formats
from npu_bridge.check.report.findings import CRASH, GRADES
from npu_bridge.cli.arguments import add_dialect, add_ranks, export_dialect, integer
from npu_bridge.compare.accuracy import mixlist
from npu_bridge.runtime.machine import SOC_VARIABLE

_USAGE = """npu-bridge check [OPTIONS] script.py [ARGS]
       npu-bridge check [OPTIONS] -m module [ARGS]
       npu-bridge check [OPTIONS] bash train.sh [ARGS]"""
_FINDINGS, _CRASHED, _INTERRUPTED = 1, 3, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-bridge check",
        usage=_USAGE,
        description="Run a job with each of its loops cut short, and report what to fix before it "
        "runs on a card. Your files stay as they are. The exit code is 1 for findings, 2 if "
        "nothing could be run, and 3 if the check itself has failed. Options go before the "
        "script: all that follows it is its own.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--steps", type=integer(1), metavar="N", help="steps of each loop (default: 10)")
    add_ranks(parser)
    add("--soc", metavar="A[,B]", help="the chip to check for, or two to see what changes")
    add_dialect(parser)
    add(
        "--fail-on",
        type=str.lower,
        choices=GRADES,
        help="the least grade that fails (default: error)",
    )
    add(
        "--time-limit",
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="end the job then, and fail",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--junit", type=Path, metavar="FILE", help="also write it as JUnit XML")
    add("--sarif", type=Path, metavar="FILE", help="also write it as SARIF")
    add(
        "--mixlist",
        type=Path,
        default=mixlist.DEFAULT_PATH,
        metavar="FILE",
        help="where to write a suggested modify_mixlist; no file is overwritten "
        "(default: %(default)s)",
    )
    guard = parser.add_mutually_exclusive_group().add_argument
    guard("--keep", type=Path, metavar="DIR", help="a new folder for all that the script writes")
    guard("--unprotected", action="store_true", help="let the script change real files")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def main(arguments: list[str]) -> int:
    try:
        return _check(arguments)
    except Exception:  # Python would exit with 1, which here means findings.
        traceback.print_exc()
        return _CRASHED


def _check(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if options.module:
        words = ["-m", *options.module, *options.command]
    if not words or not words[0]:
        parser.error("name a script, a module (-m) or a command to check")
    export_dialect(parser, options.tensorflow)

    for report_file in filter(None, (options.junit, options.sarif)):
        # It may be the script, taken for the option's value.
        if report_file.suffix.lower() in (".py", ".sh"):
            parser.error(f"a report needs a file of its own. Received: {show(str(report_file))}")

    for number in (signal.SIGTERM, signal.SIGHUP):  # The script must not outlive the command.
        signal.signal(number, signal.default_int_handler)
    started = time.monotonic()
    try:
        given = ("steps", "ranks", "fail_on", "time_limit")
        policy = ProjectSettings.of_project().given(
            **{name: getattr(options, name) for name in given},
            soc=(variable(SOC_VARIABLE) or None) if options.soc is None else options.soc,
        )
        report = supervisor.check(words, policy, keep=options.keep, unprotected=options.unprotected)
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
    try:
        if options.junit:
            seconds = time.monotonic() - started
            _write(
                options.junit, ci_formats.junit(report, shlex.join(words), policy.fail_on, seconds)
            )
        if options.sarif:
            _write(options.sarif, ci_formats.sarif(report, words))
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    if any(finding.kind == CRASH for finding in report.findings):
        return _CRASHED
    return _FINDINGS if report.failures(policy.fail_on) else 0


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(path, text)
