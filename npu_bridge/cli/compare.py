"""``npu-bridge compare``: names the ops that make two dumps, or a converted model, differ."""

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
from npu_bridge.compare.report import ComparisonReport
from npu_bridge.compat import quiet

_FAILED, _INTERRUPTED = 2, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npu-bridge compare",
        usage="%(prog)s [OPTIONS] A B\n       %(prog)s [OPTIONS] MODEL.om --input FILES",
        description="Compare two dumps of one model, or a converted model with its float32 self, "
        "and name the ops that introduce the difference. The exit code is 1 if there are any, 0 "
        "for ordinary rounding, and 2 if a dump is damaged or incomplete.",
    )
    add = parser.add_argument
    add("reference", metavar="A", type=Path, help="the dump_path of one run, as in float32")
    add("other", metavar="B", type=Path, nargs="?", help="that of another, as in mixed precision")
    add("-i", "--input", help="for a model: a file or a folder for each input, as msame takes them")
    add("--samples", type=integer(1), default=4, metavar="N", help="of a folder (default: 4)")
    add(
        "--keep_dtype",
        type=Path,
        default=Path("suggested_keep_dtype.cfg"),
        metavar="FILE",
        help="where to write the file for atc that mends a model (default: %(default)s)",
    )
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
        report = _compare(options)
    except (OSError, ValueError) as error:
        return _complain(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED

    status = 1 if report.culprits else _FAILED if report.gaps else 0
    try:
        if options.mixlist and report.mixlist:
            report.mixlist_path = str(mixlist.write(report.mixlist, options.mixlist))
        if report.mending and report.mending.kept:
            report.mending.path = str(mixlist.write(report.mending.kept, options.keep_dtype))
        if options.html:
            files.write_text(options.html, page(report))
            print(f"Wrote {options.html}", file=sys.stderr)
    except (OSError, ValueError) as error:
        status = _complain(f"cannot write a file: {error}")
    print(report.to_json() if options.json else report.to_text(options.top))
    return status


def _compare(options: argparse.Namespace) -> ComparisonReport:
    if (options.other is None) == (options.input is None):
        raise ValueError("give either two dumps, or one converted model and --input.")
    if options.other:
        return compare(options.reference, options.other)
    quiet.import_tensorflow()
    from npu_bridge.compare.converted_model import compare_model

    return compare_model(options.reference, options.input, options.samples)


def _complain(message: str) -> int:
    print(f"npu-bridge compare: {printable(message)}", file=sys.stderr)
    return _FAILED
