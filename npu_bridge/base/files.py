"""Writes files whole or not at all."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

#: Matches the names of drafts. A draft ends in the suffix of its file, by which writers may go.
DRAFT = r"\..*\.[0-9a-f]{8}\.part"


@contextmanager
def drafting(path: str | os.PathLike[str], *, syncs: bool = True) -> Iterator[Path]:
    """Give a name to write to. Once that file is whole and on the disk, it takes the name `path`.

    After a failure, such as a full disk, `path` is as it was, and the error names it. Unless it
    `syncs`, the file is safe from a kill but not from a loss of power.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part{target.suffix[:20]}")
    try:
        if target.exists() and not target.is_file():  # Such as /dev/stdout.
            yield Path(path)
            return
        yield draft
        if syncs:
            _sync(draft)
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
        if syncs:
            sync_folder(target.parent)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str], *, syncs: bool = True) -> Iterator[BinaryIO]:
    """As `drafting`, with the file open."""
    with drafting(path, syncs=syncs) as draft, draft.open("wb") as file:
        yield file


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: str | os.PathLike[str], content: Any) -> None:
    write_text(path, json.dumps(content, allow_nan=False) + "\n")


def sync_folder(folder: Path) -> None:
    """Put the renames in `folder` on the disk, where the file system can."""
    with suppress(OSError):
        _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
