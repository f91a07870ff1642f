"""Puts the copy in its place, whole or not at all, and clears what a killed run left there."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from npu_bridge.base.messages import must_be, show

_DRAFT = ".npu-bridge-convert.part"
#: In a draft. A live run holds its lock, and lists there the entries that it is about to move.
_JOURNAL = "journal"


def free_place(origin: Path, destination: str) -> Path:
    """Where the copy of `origin` goes. Raises a `ValueError` if anything would be lost."""
    place = Path(os.path.realpath(destination))
    if place.is_relative_to(os.path.realpath(origin)):
        raise ValueError(must_be("DST", "outside SRC, which never changes", destination))
    if place.is_dir():
        _require_empty(place)
    elif os.path.lexists(place) and not (
        place.is_file() and origin.is_file() and not place.stat().st_size
    ):
        raise ValueError(must_be("DST", "new or empty", destination))
    elif destination.endswith(os.sep) and origin.is_file():
        return place / origin.name
    return place


@contextmanager
def filling(place: Path, *, is_file: bool) -> Iterator[Path]:
    """Give a folder to fill. Its entries then move into `place`, if that is a folder.

    Otherwise it becomes `place`, or if `is_file`, its one entry does.
    """
    is_into_folder = place.is_dir()
    draft = place / _DRAFT if is_into_folder else place.with_name(f".{place.name[:50]}{_DRAFT}")
    draft.mkdir(0o700, parents=True, exist_ok=True)
    with open(draft / _JOURNAL, "ab", buffering=0) as journal:
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"Another convert is writing to {show(str(place))}.") from None
        copy = draft / "copy"
        try:
            for leftover in (*(_require_empty(place) if is_into_folder else ()), copy):
                _remove(leftover)
            journal.truncate(0)
            copy.mkdir()
            yield copy
            entries = list(copy.iterdir())
            if is_into_folder:
                journal.write(b"\0".join(os.fsencode(entry.name) for entry in entries))
                try:
                    for entry in entries:
                        entry.rename(place / entry.name)
                except BaseException:
                    for moved in _moved_into(place):
                        _remove(moved)
                    raise
            else:
                (entries[0] if is_file else copy).rename(place)
        finally:
            shutil.rmtree(draft)


def _require_empty(folder: Path) -> list[Path]:
    """It may hold what a killed run had moved there, which is the result."""
    moved = _moved_into(folder)
    if others := sorted({*os.listdir(folder)} - {_DRAFT, *(entry.name for entry in moved)}):
        raise ValueError(f"{must_be('DST', 'new or empty', str(folder))}, with {show(others)}")
    return moved


def _moved_into(folder: Path) -> list[Path]:
    """The entries that an unfinished run has moved there, and that nobody has changed since."""
    journal = folder / _DRAFT / _JOURNAL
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
