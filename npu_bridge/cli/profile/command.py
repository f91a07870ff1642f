"""``npu-bridge profile``: prints the profiles in a folder, and can write them as a page."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from npu_bridge.base import profile_files
from npu_bridge.base.files import write_text
from npu_bridge.base.messages import show
from npu_bridge.base.tables import printable
from npu_bridge.cli.arguments import integer
from npu_bridge.cli.profile import page as profile_page
from npu_bridge.cli.profile import tables

_PAGE_FILE = "profile.html"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge profile", description="Show where the time of a profiled script went."
    )
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="the profiling output, or one session's folder"
    )
    parser.add_argument(
        "--html",
        nargs="?",
        const="",
        metavar="FILE",
        help=f"also write a page with a timeline (default: DIR/{_PAGE_FILE})",
    )
    parser.add_argument(
        "--top", type=integer(1), default=15, metavar="N", help="ops to list (default: 15)"
    )
    options = parser.parse_args(arguments)
    try:
        return _report(options.folder, options.html, options.top)
    except (OSError, ValueError) as error:
        _complain(error)
        return 1


def _report(source: Path, page: str | None, top: int) -> int:
    """Print each session's profile. One damaged file does not hide the others."""
    files = _summary_files(source)
    sections = []
    for file in files:
        try:
            summary = profile_files.read_summary(file)
            print(*_lines(file.absolute().parent.name, summary, top), sep="\n", end="\n\n")
            trace = file.with_name(profile_files.TRACE_FILE)
            slices = profile_files.read_trace(trace) if page is not None and trace.exists() else []
        except ValueError as error:
            _complain(error)
        else:
            sections.append(profile_page.section(file.absolute().parent.name, summary, slices, top))
    if sections:
        print(profile_files.CLOCK_NOTE)
    if sections and page is not None:
        path = Path(page) if page else source if source.is_dir() else source.parent
        path = path / _PAGE_FILE if path.is_dir() else path
        try:
            write_text(path, profile_page.page(sections))
        except OSError as error:
            raise ValueError(f"{show(str(path))} cannot be written: {error.strerror}.") from None
        print(f"Wrote {path}")
    return 0 if len(sections) == len(files) else 1


def _summary_files(source: Path) -> list[Path]:
    if not source.exists():
        raise ValueError(f"There is no folder {show(str(source))}.")
    if source.is_file():
        return [source]
    files = [file for at in ("", "*/") for file in source.glob(at + profile_files.SUMMARY_FILE)]
    if not files:
        raise ValueError(
            f"{show(str(source))} holds no {profile_files.SUMMARY_FILE}. Give the folder that is "
            "the 'output' of profiling_options, after the script has run a step."
        )
    return sorted(
        files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file.parent))
    )


def _lines(title: str, summary: profile_files.Profile, top: int) -> Iterator[str]:
    yield printable(title)
    yield tables.headline(summary)
    yield tables.activity(summary)
    for table in tables.tables(summary, top):
        yield ""
        yield from table.as_text()


def _complain(error: Exception) -> None:
    print(f"npu-bridge profile: {error}", file=sys.stderr)
