"""The small files by which ranks meet. A reader sees a whole note or none."""

from __future__ import annotations

import json
import os
import secrets
from pathlib import Path
from typing import Any

_FORMAT_VERSION = 1


def write_note(path: Path, content: dict[str, Any]) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump({"format_version": _FORMAT_VERSION, **content}, file)
    draft.replace(path)


def read_note(path: Path) -> Any:
    try:
        note = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return (
        note if isinstance(note, dict) and note.get("format_version") == _FORMAT_VERSION else None
    )
