"""Replaces several files of a folder so that a reader gets all the old ones, or all the new.

New files are written aside first. The old ones then move to a folder of their own, where readers
look first, and removing that folder is the one step that commits.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from npu_bridge.base.files import sync_folder

MANIFEST = "graphs.json"
_NEW, _OLD = ".graphs.new", ".graphs.old"
#: Among the old files, an empty one with this suffix stands for a file that did not exist.
_ABSENT = ".absent"


def committed(folder: Path, name: str) -> Path:
    """Return the path of a file's committed version, also after a save that was killed."""
    old = folder / _OLD / name
    return old if old.exists() or old.with_name(name + _ABSENT).exists() else folder / name


@contextmanager
def replacing_files(folder: Path, obsolete: Iterable[str]) -> Iterator[Path]:
    """Give a folder whose files, the manifest among them, move to `folder` if all goes well."""
    new, old = folder / _NEW, folder / _OLD
    _roll_back(folder)
    try:
        new.mkdir()
        yield new
        names = sorted((path.name for path in new.iterdir()), key=MANIFEST.__eq__)
        old.mkdir()
        for name in dict.fromkeys([*reversed(names), *obsolete]):
            if (folder / name).is_file():
                (folder / name).replace(old / name)
            elif not os.path.lexists(folder / name):
                (old / (name + _ABSENT)).touch()
        sync_folder(old)
        for name in names:
            (new / name).replace(folder / name)
        sync_folder(folder)
        old.replace(new)
        sync_folder(folder)
    finally:
        _roll_back(folder)


def _roll_back(folder: Path) -> None:
    old = folder / _OLD
    if old.is_dir():
        for path in list(old.iterdir()):
            if path.suffix == _ABSENT:
                (folder / path.stem).unlink(missing_ok=True)
                path.unlink()
            else:
                os.rename(path, folder / path.name)
        old.rmdir()
    shutil.rmtree(folder / _NEW, ignore_errors=True)
