"""Creates the folders and CSV files of profiles and dumps."""

from __future__ import annotations

import csv
import io
import itertools
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from npu_bridge.base import files

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def make_session_folder(parent: Path, kind: str, device_id: int) -> Path:
    """Create the folder of one session's dump or profile. Its name holds the time."""
    return make_unique_folder(parent, f"{kind}_{time.strftime('%Y%m%d-%H%M%S')}_npu{device_id}")


def make_unique_folder(parent: Path, stem: str) -> Path:
    """Create a folder that no other process has: `stem`, or else `stem` with a number."""
    parent.mkdir(parents=True, exist_ok=True)
    suffixes = (f"_{number}" if number > 1 else "" for number in itertools.count(1))
    while True:
        folder = parent / (stem + next(suffixes))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file. Text that a spreadsheet would take for a formula gets a leading ``'``."""
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_escape_formula, row) for row in rows)])
    files.write_text(path, text.getvalue())


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
