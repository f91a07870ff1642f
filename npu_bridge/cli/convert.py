"""``npu-bridge convert``: writes a ported copy of a TensorFlow script or project."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge convert",
        description="Port a TensorFlow 1 or 2 script or project to its Ascend adapter, and list "
        "what is left to do. The source never changes.",
    )
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="a Python file, or a project's folder")
    add("-o", "--output", metavar="DST", help="where the ported copy goes; it must be new or empty")
    add("--diff", action="store_true", help="print the patch, and write nothing")
    add(
        "--tensorflow", type=int, choices=(1, 2), help="the source's version; default: read from it"
    )
    add("--json", action="store_true", help="print the list as JSON")
    options = parser.parse_args(arguments)
    if not options.output and not options.diff:
        parser.error("say where the copy goes with -o DST, or ask for --diff")
    if importlib.util.find_spec("libcst") is None:
        parser.error("this needs libcst. Install npu_bridge with its extra [convert].")
    from npu_bridge.convert.destination import check_destination
    from npu_bridge.convert.project import Conversion

    try:
        destination = None if options.diff else check_destination(options.source, options.output)
        conversion = Conversion(options.source, options.tensorflow)
        if destination is not None:
            conversion.write(destination)
    except (ValueError, OSError) as error:
        parser.error(str(error))

    report = conversion.report
    if options.json:
        patch = (
            {"diff": conversion.patch().decode(errors="surrogateescape")} if options.diff else {}
        )
        print(report.to_json(**patch))
        return 0
    if options.diff:
        sys.stdout.buffer.write(conversion.patch())
    text = report.to_text().encode(errors="backslashreplace").decode()
    print(text, file=sys.stderr if options.diff else sys.stdout)
    return 0
