"""Tells installed libraries from the user's scripts. Only scripts get the behaviour of 2020."""

from __future__ import annotations

import functools
import json
import sys
from pathlib import Path
from types import FrameType

_FOLDERS = ("site-packages", "dist-packages")
_ARCHIVES = (".egg", ".whl")


def is_library(frame: FrameType) -> bool:
    """Whether `frame` runs the code of an installed library or of this package."""
    is_ours = frame.f_globals.get("__name__", "").startswith("npu_bridge.")
    return is_ours or is_installed(frame.f_code.co_filename)


@functools.cache
def is_installed(path: str) -> bool:
    """Whether an installer put the file there, into any folder, or links to it as editable."""
    file = Path(path).absolute()
    if any(part in _FOLDERS or part.endswith(_ARCHIVES) for part in file.parts):
        return True
    is_recorded = any(file in _recorded_in(folder) for folder in file.parents)
    return is_recorded or not _editable_libraries().isdisjoint(file.parents)


@functools.cache
def _recorded_in(folder: Path) -> set[Path]:
    if not (records := list(folder.glob("*.dist-info/RECORD"))):
        return set()
    from importlib.metadata import PathDistribution

    distributions = (PathDistribution(record.parent) for record in records)
    return {folder / file for each in distributions for file in each.files or ()}


@functools.cache
def _editable_libraries() -> set[Path]:
    """Return the folders of editable installs, except the one that holds the main script."""
    from urllib.parse import unquote, urlsplit

    records = (
        record
        for entry in sys.path
        for record in Path(entry).glob("*.dist-info/direct_url.json")
        if not record.parent.name.startswith("npu_bridge-")
    )
    sources = (json.loads(record.read_bytes()) for record in records)
    editable = (source["url"] for source in sources if source.get("dir_info", {}).get("editable"))
    main = sys.modules["__main__"]
    script = Path(getattr(main, "__file__", None) or "-")
    if not script.is_absolute():  # The script may have left its first folder by now.
        script = Path(getattr(main.__loader__, "path", script)).absolute()
    return {Path(unquote(urlsplit(url).path)) for url in editable} - set(script.parents)
