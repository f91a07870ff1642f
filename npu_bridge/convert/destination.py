"""Writes the converted copy atomically, and cleans up after a run that was killed."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from npu_bridge.base.messages import must_be, show

_STAGING = ".npu-bridge-convert.part"
#: A file in the staging folder. A running convert locks it, and lists the entries that it moves.
_JOURNAL = "journal"


def check_destination(origin: Path, destination: str) -> Path:
    """Return where the copy of `origin` goes, or raise a `ValueError` if anything would be lost."""
    target = Path(os.path.realpath(destination))
    if target.is_relative_to(os.path.realpath(origin)):
        raise ValueError(must_be("DST", "outside SRC, which never changes", destination))
    if target.is_dir():
        _require_empty(target)
    elif os.path.lexists(target) and not (
        target.is_file() and origin.is_file() and not target.stat().st_size
    ):
        raise ValueError(must_be("DST", "new or empty", destination))
    elif destination.endswith(os.sep) and origin.is_file():
        return target / origin.name
    return target


@contextmanager
def atomic_folder(target: Path, *, is_file: bool) -> Iterator[Path]:
    """Yield a folder to fill, and then move its entries into `target`, if that is a folder.

    Otherwise it becomes `target`, or if `is_file`, its one entry does.
    """
    is_into_folder = target.is_dir()
    staging = (
        target / _STAGING if is_into_folder else target.with_name(f".{target.name[:50]}{_STAGING}")
    )
    staging.mkdir(0o700, parents=True, exist_ok=True)
    with open(staging / _JOURNAL, "ab", buffering=0) as journal:
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"Another convert is writing to {show(str(target))}.") from None
        copy = staging / "copy"
        try:
            for leftover in (*(_require_empty(target) if is_into_folder else ()), copy):
                _remove(leftover)
            journal.truncate(0)
            copy.mkdir()
            yield copy
            entries = list(copy.iterdir())
            if is_into_folder:
                journal.write(b"\0".join(os.fsencode(entry.name) for entry in entries))
                try:
                    for entry in entries:
                        entry.rename(target / entry.name)
                except BaseException:
                    for moved in _moved_into(target):
                        _remove(moved)
                    raise
            else:
                (entries[0] if is_file else copy).rename(target)
        finally:
            shutil.rmtree(staging)


def _require_empty(folder: Path) -> list[Path]:
    """Raise unless `folder` holds only what a killed run moved there, and return those entries."""
    moved = _moved_into(folder)
    if others := sorted({*os.listdir(folder)} - {_STAGING, *(entry.name for entry in moved)}):
        raise ValueError(f"{must_be('DST', 'new or empty', str(folder))}, with {show(others)}")
    return moved


def _moved_into(folder: Path) -> list[Path]:
    """The entries that an unfinished run has moved there, and that nobody has changed since."""
    journal = folder / _STAGING / _JOURNAL
    if not journal.is_file():
        return []
    names, written = os.fsdecode(journal.read_bytes()).split("\0"), journal.stat().st_mtime_ns
    return [
        entry
        for entry in folder.iterdir()
        if entry.name in names
        and not os.path.lexists(journal.with_name("copy") / entry.name)
        and all(
            path.lstat().st_mtime_ns <= written
            for path in (entry, *(() if entry.is_symlink() else entry.rglob("*")))
        )
    ]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
