"""Reads and writes the JSON files by which ranks meet. A reader sees a whole file or none."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from npu_bridge.base import files, stored

_FORMAT_VERSION = 1


def write_record(path: Path, content: dict[str, Any]) -> None:
    with files.atomic_path(path, syncs=False) as draft:
        draft.touch(0o600, exist_ok=False)  # It may hold the script's arguments.
        draft.write_text(json.dumps({"format_version": _FORMAT_VERSION, **content}))


def read_record(path: Path) -> Any:
    """Return the file's content, or None if it is missing or unreadable."""
    try:
        return stored.read(path, _FORMAT_VERSION)
    except ValueError:
        return None
