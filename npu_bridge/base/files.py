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

#: Matches temporary files' names. The final file's suffix follows, since writers may go by it.
TEMPORARY_NAME = r"\..*\.[0-9a-f]{8}\.part"


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, syncs: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to, and then rename that file to `path`.

    After a failure, such as a full disk, `path` is as it was, and the error names it. Unless it
    `syncs`, the file is safe from a kill but not from a loss of power.
    """
    target = Path(os.path.realpath(path))
    temp = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part{target.suffix[:20]}")
    try:
        if target.exists() and not target.is_file():  # Such as /dev/stdout.
            yield Path(path)
            return
        yield temp
        if syncs:
            _sync(temp)
        with suppress(FileNotFoundError):
            shutil.copymode(target, temp)
        temp.replace(target)
        if syncs:
            sync_folder(target.parent)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temp.unlink()


@contextmanager
def atomic_file(path: str | os.PathLike[str], *, syncs: bool = True) -> Iterator[BinaryIO]:
    """Like `atomic_path`, but yield the file, open for writing bytes."""
    with atomic_path(path, syncs=syncs) as temp, temp.open("wb") as file:
        yield file


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: str | os.PathLike[str], content: Any) -> None:
    write_text(path, json.dumps(content, allow_nan=False) + "\n")


def sync_folder(folder: Path) -> None:
    """Flush the renames in `folder` to the disk, where the file system can."""
    with suppress(OSError):
        _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
