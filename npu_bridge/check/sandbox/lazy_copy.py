"""A copy of the file system below a new root, which is made only as far as it is needed.

What has not been copied yet is a placeholder: a link to the real file or folder.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

from npu_bridge.check.sandbox.guard import files_below, libc, remove

SYSTEM = tuple(Path("/", name) for name in ("bin", "dev", "proc", "sys", "usr"))
#: A placeholder's target starts with this, so it is recognized even after it is moved.
_PLACEHOLDER_PREFIX = "/./"
_MOST_LINKS = 40
_AT_CWD, _EXCHANGE = -100, 2
_LARGEST_EARLY_COPY = 2**23


class LazyCopy:
    def __init__(self, root: Path, left_out: Collection[Path]) -> None:
        self.root, self._left_out = root, left_out
        #: When each file was copied, to tell those that are written later.
        self._copied: dict[Path, int] = {}
        root.symlink_to(_PLACEHOLDER_PREFIX)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def copy_trees(self, paths: list[Path], entries: int, size: int) -> None:
        """Copy `paths`, and up to `entries` entries and `size` bytes below them.

        It goes breadth first, so that the limits fall on data and not on the scripts above it.
        """
        for path in paths:
            pending: deque[Path] = deque()
            with contextlib.suppress(OSError):  # The command will get this error itself.
                pending.append(self.resolve(str(self.inside(path)), opens_all=True))
            while pending:
                copy = pending.popleft()
                with contextlib.suppress(OSError):
                    source = self._source(copy)
                    if source and not source.is_dir():
                        size -= self.copy_file(copy, min(size, _LARGEST_EARLY_COPY))
                    elif source and not _is_tooling(source):
                        with os.scandir(source) as found:
                            count = len(list(itertools.islice(found, entries + 1)))
                        if count <= entries:
                            entries -= count
                            self._copy_folder(copy, source)
                    if not copy.is_symlink() and copy.is_dir():
                        pending += sorted(copy.iterdir())

    def resolve(
        self, path: str, follows: bool = True, pid: int | None = None, *, opens_all: bool = False
    ) -> Path:
        """Follow the links in `path` as process `pid` would, and copy the folders on the way.

        The result may be the placeholder of a file. `follows` is for the path's last link.
        """
        current, links = Path("/"), 0
        parts = deque(part for part in path.split("/") if part)
        while parts:
            part = parts.popleft()
            if pid and current == Path("/proc") and part in ("self", "thread-self"):
                part = str(pid)
            current = current.parent if part == ".." else current / part
            if not os.path.islink(current) or not (parts or follows):
                continue
            source = self._source(current)
            if source and not parts and not source.is_dir():
                break
            if source and source.is_dir() and (opens_all or not _is_tooling(source)):
                self._copy_folder(current, source)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = current.readlink()
            parts.extendleft(reversed(target.parts))  # A first part of "/" starts at the top.
            current = current.parent
        return current

    def copy_file(self, copy: Path, limit: float, *, is_empty: bool = False) -> int:
        """Replace a placeholder by its file, if that fits in `limit`. Return the bytes copied."""
        source = self._source(copy)
        if source is None or not source.is_file() or (size := source.stat().st_size) > limit:
            return 0
        draft = self.root.with_name("draft")  # A reader never sees half a file.
        draft.unlink(missing_ok=True)
        shutil.copyfile(os.devnull if is_empty else source, draft)
        shutil.copystat(source, draft)
        draft.replace(copy)
        self._copied[copy] = copy.stat().st_ctime_ns
        return size

    def is_placeholder(self, path: Path) -> bool:
        return self._source(path) is not None

    def written(self) -> Iterator[tuple[Path, Path]]:
        for file in files_below(self.root):
            if self._copied.get(file) != file.stat().st_ctime_ns:
                yield "/" / file.relative_to(self.root), file

    def record_write(self, copy: Path) -> None:
        """Count a file as written, also if it was copied in the same tick of the clock."""
        self._copied.pop(copy, None)

    def _source(self, copy: Path) -> Path | None:
        """Return the real path of a placeholder, or None. The folders above must be resolved."""
        is_ours = os.path.islink(copy) and copy.is_relative_to(self.root)
        return (
            Path(target)
            if is_ours and (target := os.readlink(copy)).startswith(_PLACEHOLDER_PREFIX)
            else None
        )

    def _copy_folder(self, copy: Path, source: Path) -> None:
        """Replace a placeholder by a folder of placeholders. The user's links stay links."""
        entries = list(source.iterdir()) if os.access(source, os.R_OK | os.X_OK) else []
        draft = self.root.with_name("draft folder")
        remove(draft)
        draft.mkdir()
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # Another program has just removed it.
                if entry.is_symlink():
                    link = entry.readlink()
                    (draft / entry.name).symlink_to(self.inside(link) if link.root else link)
                elif entry not in self._left_out:
                    (draft / entry.name).symlink_to(_PLACEHOLDER_PREFIX + str(entry)[1:])
        draft.chmod(stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU)
        try:  # Another process may be reading through the placeholder.
            libc("renameat2", _AT_CWD, draft, _AT_CWD, copy, _EXCHANGE)
        except OSError:  # NFS cannot do it in one step.
            copy.unlink()
            draft.rename(copy)


def _is_tooling(path: Path) -> bool:
    return path.name == ".git" or os.path.exists(path / "pyvenv.cfg") or path in SYSTEM
