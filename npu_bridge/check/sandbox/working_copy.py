"""Runs a command in a copy of its folder, and lets it write nowhere else.

The copy stands at the folder's own path below a new root. The folders above it, and above each path
in the arguments, are copied too, with links for what they hold. So ``../data`` is still there.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from npu_bridge.check.sandbox import landlock
from npu_bridge.check.sandbox.guard import Guard, Order, files_below

#: What passes these limits is linked. It can then be read, replaced and removed, but not changed.
_LARGEST_FILE, _MOST_BYTES, _MOST_ENTRIES = 2**23, 2**28, 20_000
_SHARED_MEMORY = Path("/dev/shm")
_NOT_COPIED = tuple(Path("/", name) for name in ("bin", "dev", "proc", "sys", "usr"))


class WorkingCopy(Guard):
    def __init__(self, order: Order, scratch: Path) -> None:
        super().__init__(order, scratch)
        landlock.require()
        self._root = scratch / "root"
        self._writable = [scratch, Path(order.outbox, "reports")]
        if _SHARED_MEMORY.is_dir() and not any(_SHARED_MEMORY.iterdir()):
            self._writable.append(_SHARED_MEMORY)  # For multiprocessing.
        self._bytes_left, self._entries_left = _MOST_BYTES, _MOST_ENTRIES
        self.prefix = str(self._root)

        paths = [path for path in order.paths() if _is_users(path)]
        self._root.symlink_to("/")
        for path in (Path(order.folder), *paths):
            self._copy(path)
        self._copies = {file: file.stat().st_ctime_ns for file in files_below(self._root)}

        (scratch / "tmp").mkdir()
        folder = str(self._inside(Path(order.folder)))
        self.order = order._replace(
            command=[self._moved(word, paths) for word in order.command],
            environment=order.environment | {"TMPDIR": str(scratch / "tmp"), "PWD": folder},
            folder=folder,
        )

    def enter(self) -> None:
        landlock.write_only_in(self._writable)

    def written(self) -> Iterator[tuple[Path, Path]]:
        for file in files_below(self._root):
            if self._copies.get(file) != file.stat().st_ctime_ns:
                yield "/" / file.relative_to(self._root), file

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _moved(self, word: str, paths: list[Path]) -> str:
        start = 0 if word.startswith("/") else word.find("=") + 1
        is_moved = Path(os.path.normpath(word[start:])) in paths
        return word[:start] + self.prefix + word[start:] if is_moved else word

    def _copy(self, path: Path) -> None:
        """Breadth first, so that the limits fall on data and not on the scripts above it."""
        for parent in reversed(path.parents):
            self._open_up(parent)
        pending = deque([path])
        while pending:
            source = pending.popleft()
            if source != path and (source.is_symlink() or _is_tooling(source)):
                continue
            if not os.path.isdir(source):
                self._copy_file(source)
            elif source == path or self._has_room_for(source):
                pending += self._open_up(source)

    def _has_room_for(self, folder: Path) -> bool:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            count = len(list(itertools.islice(entries, self._entries_left + 1)))
            if count <= self._entries_left:
                self._entries_left -= count
                return True
        return False

    def _open_up(self, folder: Path) -> list[Path]:
        """Turn the link that stands for `folder` into a folder of links. Gives what is in it."""
        copy = self._inside(folder)
        entries = list(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []
        if copy.is_symlink():
            copy.unlink()
        if not copy.exists():
            copy.mkdir()
            for entry in entries:
                self._inside(entry).symlink_to(entry)
        return entries

    def _copy_file(self, source: Path) -> None:
        copy = self._inside(source)
        if os.path.isfile(source) and os.access(source, os.R_OK) and copy.is_symlink():
            size = source.stat().st_size
            if size <= min(_LARGEST_FILE, self._bytes_left):
                self._bytes_left -= size
                copy.unlink()
                shutil.copy2(source, copy)


def _is_users(path: Path) -> bool:
    is_system = any(map(path.is_relative_to, (*_NOT_COPIED, Path(sys.prefix))))
    is_path = len(path.parts) > 1 and os.path.isdir(Path(*path.parts[:2]))  # Unlike /gpu:0.
    return is_path and not is_system and not any(map(os.path.isfile, path.parents))


def _is_tooling(path: Path) -> bool:
    return path.name == ".git" or os.path.exists(path / "pyvenv.cfg") or path in _NOT_COPIED
