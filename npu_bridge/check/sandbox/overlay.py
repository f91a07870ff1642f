"""A copy-on-write view of all file systems, in a mount namespace of this process's own."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import shutil
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from npu_bridge.check.sandbox.guard import Guard, Order, files_below, libc

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
#: Their files are the kernel's. Devices can be written on a read-only mount too.
_NO_FILES = {Path("/proc"), Path("/sys"), Path("/dev/pts")}
_DEVICES = Path("/dev")
_SYSTEM = {Path("/", name) for name in ("boot", "dev", "etc", "nix", "snap", "usr", "var/lib")}
_LARGEST_COPY = 2**24
#: The search for the user's own folders reads so many folders, and so many entries of each.
_SEARCHED_FOLDERS, _SEARCHED_ENTRIES = 2000, 1000


class Overlay(Guard):
    def __init__(self, order: Order, scratch: Path) -> None:
        super().__init__(order, scratch)
        self._layers, self._root = scratch, Path(order.outbox, "root")
        self._uppers: dict[Path, Path] = {}
        self._numbers = itertools.count()
        self._mounts = _mount_points()
        named = [Path(order.folder), *order.paths()]
        # Only in a user namespace of its own may a process without privileges mount.
        try:
            libc("unshare", _NEW_MOUNTS)
            self._options, self._passages = "redirect_dir=on,index=off", set[Path]()
        except PermissionError:
            self._options, self._passages = "userxattr", _passages(named)
            _become_owner_of_namespaces()
        _mount(None, Path("/"), None, _RECURSIVE | _PRIVATE)

        self._root.mkdir(exist_ok=True)
        _mount("tmpfs", self._root, "tmpfs", 0, "mode=755")
        try:
            self._try_out()
        except OSError:  # Not every file system can hold a layer.
            _mount("tmpfs", scratch, "tmpfs", 0, "mode=700")
            self._try_out()
        self._cover(Path("/"))
        self._inside(Path(order.outbox)).mkdir(parents=True, exist_ok=True)
        self._bind(Path(order.outbox, "reports"))

    def enter(self) -> None:
        os.chroot(self._root)
        os.chdir(self.order.folder)

    def written(self) -> Iterator[tuple[Path, Path]]:
        for source, upper in self._uppers.items():
            yield from ((source / file.relative_to(upper), file) for file in files_below(upper))

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _try_out(self) -> None:
        lower, view = (self._layers / f"{next(self._numbers)}" for _ in range(2))
        (lower / "folder").mkdir(parents=True)
        view.mkdir()
        self._lay_over(lower, view)
        try:
            (view / "folder").rmdir()
            (view / "folder").mkdir()
        finally:
            libc("umount2", view, 0)

    def _cover(self, source: Path) -> None:
        """Show `source` inside, with all that is mounted below it. Its stand-in exists."""
        if source in _NO_FILES:
            self._bind(source, _RECURSIVE)
        elif source == _DEVICES:
            self._bind(source, _RECURSIVE, is_read_only=True)
            self._cover_mounts_below(source)
        elif not source.is_dir():
            self._cover_file(source)
        else:
            try:
                self._uppers[source] = self._lay_over(source, self._inside(source))
            except OSError:
                self._cover_in_pieces(source)
            else:
                self._cover_mounts_below(source)

    def _cover_mounts_below(self, source: Path) -> None:
        below = {mount for mount in self._mounts if source in mount.parents}
        for mount in sorted(mount for mount in below if below.isdisjoint(mount.parents)):
            if os.path.exists(mount):  # Else it is hidden, dead, or not for this user.
                self._cover(mount)

    def _cover_in_pieces(self, source: Path) -> None:
        """Without privileges, a folder that has a mount below it cannot be a layer."""
        if not any(source in mount.parents for mount in self._mounts):
            self._bind(source, is_read_only=True)
            return
        mode = stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU
        _mount("tmpfs", self._inside(source), "tmpfs", 0, f"mode={mode:o}")
        for entry in source.iterdir() if os.access(source, os.R_OK | os.X_OK) else ():
            with contextlib.suppress(OSError):  # It has just gone, or is not for this user.
                if entry.is_symlink():
                    self._inside(entry).symlink_to(entry.readlink())
                elif entry.is_dir():
                    self._inside(entry).mkdir()
                    self._cover(entry)
                elif _is_small_file(entry):
                    shutil.copy2(entry, self._inside(entry))
                else:
                    self._inside(entry).touch()
                    self._cover_file(entry)

    def _cover_file(self, source: Path) -> None:
        """A file that is a mount of its own, such as a container's ``/etc/hosts``."""
        if _is_small_file(source):
            copy = shutil.copy2(source, self._layers / f"{next(self._numbers)}")
            _mount(copy, self._inside(source), None, _BIND)
        else:
            self._bind(source, is_read_only=True)

    def _lay_over(self, source: Path, target: Path) -> Path:
        """Gives the folder that takes the changes."""
        upper, work = (self._layers / f"{next(self._numbers)}" for _ in range(2))
        work.mkdir()
        passages = sorted(passage for passage in self._passages if source in passage.parents)
        for folder in (source, *passages):
            made = upper / folder.relative_to(source)
            with contextlib.suppress(FileNotFoundError):  # Another program has just removed it.
                mode = stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU
                made.mkdir(parents=True)
                made.chmod(mode)
        with contextlib.ExitStack() as opened:
            options = [self._options]
            for role, path in (("lowerdir", source), ("upperdir", upper), ("workdir", work)):
                descriptor = os.open(path, os.O_PATH)  # A name could hold a comma or a colon.
                opened.callback(os.close, descriptor)
                options.append(f"{role}=/proc/self/fd/{descriptor}")
            _mount("overlay", target, "overlay", 0, ",".join(options))
        if os.statvfs(target).f_flag & os.ST_RDONLY:
            raise OSError(errno.EROFS, "The overlay cannot be written")
        return upper

    def _bind(self, source: Path, flags: int = 0, *, is_read_only: bool = False) -> None:
        target = self._inside(source)
        if not os.path.lexists(target):
            target.mkdir()
        _mount(source, target, None, _BIND | flags)
        if is_read_only:
            kept = os.statvfs(source).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
            try:
                _mount(None, target, None, _REMOUNT | _BIND | _READ_ONLY | kept)
            except OSError as error:  # No caller may go on with a writable view of real files.
                raise RuntimeError(f"{source} cannot be made read-only: {error}") from None


def _mount(
    source: Path | str | None,
    target: Path,
    kind: str | None,
    flags: int,
    options: str | None = None,
) -> None:
    libc("mount", source, target, kind, flags, options)


def _mount_points() -> set[Path]:
    def unescaped(field: bytes) -> bytes:
        return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)

    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")
    return {Path(os.fsdecode(unescaped(line.split(b" ")[4]))) for line in lines if line}


def _become_owner_of_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    libc("unshare", _NEW_USERS | _NEW_MOUNTS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_COPY and os.access(path, os.R_OK)


def _passages(named: list[Path]) -> set[Path]:
    """Folders of other users or groups that this user may write to, or must pass to get to one.

    The kernel copies nothing into a layer whose owner a user namespace does not know, so the layer
    gets these folders beforehand.
    """
    found = {folder for path in named for folder in Path(os.path.realpath(path), "_").parents}
    pending = deque([*(path for path in found if os.access(path, os.W_OK)), Path("/")])
    for _ in range(_SEARCHED_FOLDERS):
        folder = pending.popleft() if pending else None
        if folder is None or folder in _NO_FILES | _SYSTEM:
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in itertools.islice(entries, _SEARCHED_ENTRIES):
                if entry.is_dir(follow_symlinks=False):
                    status, path = entry.stat(), Path(entry.path)
                    if os.access(path, os.W_OK):
                        found.update((path, *path.parents))
                    if (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
                        pending.append(path)
    return {folder for folder in found if os.path.isdir(folder)}
