"""``npu-bridge compare``: names the ops that make two dumps differ."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from npu_bridge.base import files
from npu_bridge.base.tables import printable
from npu_bridge.cli.arguments import integer
from npu_bridge.compare.accuracy import mixlist
from npu_bridge.compare.comparison import compare
from npu_bridge.compare.page import page

_FAILED, _INTERRUPTED = 2, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-bridge compare",
        description="Compare two dumps of one model, and name the ops that introduce the "
        "difference. The exit code is 1 if there are any, 0 for ordinary rounding, and 2 if a "
        "dump is damaged or incomplete.",
    )
    add = parser.add_argument
    add("reference", metavar="A", type=Path, help="the dump_path of one run, as in float32")
    add("other", metavar="B", type=Path, help="that of another, as in mixed precision")
    add("--json", action="store_true", help="print the report as JSON")
    add(
        "--top",
        type=integer(0),
        default=10,
        metavar="N",
        help="largest errors to list (default: 10)",
    )
    for flag, default, purpose in (
        ("--html", Path("comparison.html"), "write a page that plots the error along the graph"),
        ("--mixlist", mixlist.DEFAULT_PATH, "write a modify_mixlist that mends the culprits"),
    ):
        text = f"{purpose} (default: {default})"
        add(flag, nargs="?", type=Path, const=default, metavar="FILE", help=text)
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    try:
        report = compare(options.reference, options.other)
    except (OSError, ValueError) as error:
        return _complain(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED

    status = 1 if report.culprits else _FAILED if report.gaps else 0
    try:
        if options.mixlist and report.mixlist:
            report.mixlist_path = str(mixlist.write(report.mixlist, options.mixlist))
        if options.html:
            files.write_text(options.html, page(report))
            print(f"Wrote {options.html}", file=sys.stderr)
    except (OSError, ValueError) as error:
        status = _complain(f"cannot write a file: {error}")
    print(report.to_json() if options.json else report.to_text(options.top))
    return status


def _complain(message: str) -> int:
    print(f"npu-bridge compare: {printable(message)}", file=sys.stderr)
    return _FAILED
