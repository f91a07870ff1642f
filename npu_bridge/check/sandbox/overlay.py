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

from npu_bridge.check.sandbox import seccomp
from npu_bridge.check.sandbox.guard import Command, Guard, files_below, is_kernel_setting, libc
from npu_bridge.check.sandbox.syscalls import Effect

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_DROP_CAPABILITY, _NETWORK_ADMIN, _RAW_IO, _SET_TIME = 24, 12, 17, 25
_PROC, _SYS, _TERMINALS, _DEVICES = map(Path, ("/proc", "/sys", "/dev/pts", "/dev"))
_CGROUPS = _SYS / "fs/cgroup"
_SYSTEM = {Path("/", name) for name in ("boot", "dev", "etc", "nix", "snap", "usr", "var/lib")}
_LARGEST_COPY = 2**24
#: With ``metacopy``, ``chmod -R`` copies no data into the layer.
_PRIVILEGED_OPTIONS = "redirect_dir=on,metacopy=on,index=off"
#: The search for the user's own folders reads this many folders, and entries of each.
_SEARCHED_FOLDERS, _SEARCHED_ENTRIES = 2000, 1000


class Overlay(Guard):
    def __init__(self, command: Command, scratch: Path) -> None:
        super().__init__(command, scratch)
        self._layers, self._root = scratch, Path(command.private, "root")
        self._uppers: dict[Path, Path] = {}
        self._numbers = itertools.count()
        self._mounts = _mount_points()
        named = [Path(command.folder), *command.paths()]
        # Only in a user namespace of its own may a process without privileges mount.
        try:
            libc("unshare", _NEW_MOUNTS)
            self._options, self._foreign_folders = _PRIVILEGED_OPTIONS, set[Path]()
        except PermissionError:
            self._options, self._foreign_folders = "userxattr", _foreign_folders(named)
            _enter_user_namespace()
        _mount(None, Path("/"), None, _RECURSIVE | _PRIVATE)

        self._root.mkdir(exist_ok=True)
        _mount("tmpfs", self._root, "tmpfs", 0, "mode=755")
        try:
            self._test_layer()
        except OSError:  # Not every file system can hold a layer.
            _mount("tmpfs", scratch, "tmpfs", 0, "mode=700")
            self._test_layer()
        self._cover(Path("/"))
        self._inside(Path(command.private)).mkdir(parents=True, exist_ok=True)
        self._bind(Path(command.private, "reports"))

        self._covered_settings: set[Path] = set()
        if os.geteuid() == 0:
            with contextlib.suppress(OSError):  # The settings are then just read-only.
                effects = (Effect.OPEN, Effect.MKDIR)
                self._call = seccomp.Interceptor(effects, self._cover_setting).run

    def _enter(self) -> None:
        for capability in (_NETWORK_ADMIN, _RAW_IO, _SET_TIME):
            with contextlib.suppress(PermissionError):
                libc("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)
        os.chroot(self._root)
        os.chdir(self.command.folder)

    def written(self) -> Iterator[tuple[Path, Path]]:
        for source, upper in self._uppers.items():
            for meant in (source / file.relative_to(upper) for file in files_below(upper)):
                if os.path.isfile(self._inside(meant)):  # The layer may hold only its mode.
                    yield meant, self._inside(meant)

    def _cover_setting(self, call: seccomp.InterceptedCall) -> None:
        """Cover a kernel setting that is about to be written with a scratch file."""
        with contextlib.suppress(OSError):
            path = Path(os.path.realpath(next(call.paths())[0]).removeprefix(str(self._root)))
            target = path if call.effect is Effect.OPEN else path.parent
            is_new = is_kernel_setting(target) and target not in self._covered_settings
            if is_new and os.access(target, os.W_OK):
                if call.effect is Effect.OPEN and target.is_file():
                    (scratch := self._layers / f"{next(self._numbers)}").touch()
                    _mount(scratch, self._inside(target), None, _BIND)
                    self._covered_settings.add(target)
                elif target.is_relative_to(_CGROUPS) and not path.exists():
                    self._mount_overlay(target, self._inside(target))
                    self._covered_settings.add(target)
        call.proceed()

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _test_layer(self) -> None:
        lower, view = (self._layers / f"{next(self._numbers)}" for _ in range(2))
        (lower / "folder").mkdir(parents=True)
        view.mkdir()
        self._mount_overlay(lower, view)
        try:
            (view / "folder").rmdir()
            (view / "folder").mkdir()
        finally:
            libc("umount2", view, 0)

    def _cover(self, source: Path) -> None:
        """Make `source` and the mounts below it visible in the new root. Its mount point exists."""
        if source == _TERMINALS:
            self._bind(source, _RECURSIVE)
        elif source == _PROC:
            self._bind(source, _RECURSIVE)
            for entry in filter(is_kernel_setting, source.iterdir()):
                if not entry.is_symlink():
                    self._cover_read_only(entry)
        elif source == _SYS:
            self._cover_read_only(source)
        elif source == _DEVICES:  # Devices can be written on a read-only mount too.
            self._bind(source, _RECURSIVE, is_read_only=True)
            self._cover_mounts_below(source)
        elif not source.is_dir():
            self._cover_file(source)
        else:
            try:
                self._uppers[source] = self._mount_overlay(source, self._inside(source))
            except OSError:
                self._cover_in_pieces(source)
            else:
                self._cover_mounts_below(source)

    def _cover_read_only(self, source: Path) -> None:
        self._bind(source, _RECURSIVE, is_read_only=True)
        for mount in sorted(mount for mount in self._mounts if source in mount.parents):
            if os.path.exists(self._inside(mount)):
                _make_read_only(self._inside(mount))

    def _cover_mounts_below(self, source: Path) -> None:
        below = {mount for mount in self._mounts if source in mount.parents}
        for mount in sorted(mount for mount in below if below.isdisjoint(mount.parents)):
            if os.path.exists(mount):  # Else it is hidden, dead, or not for this user.
                self._cover(mount)

    def _cover_in_pieces(self, source: Path) -> None:
        """Cover each entry. Without privileges, a folder that holds a mount cannot be a layer."""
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
                elif not _copy_small_file(entry, self._inside(entry)):
                    self._inside(entry).touch()
                    self._bind(entry, is_read_only=True)

    def _cover_file(self, source: Path) -> None:
        """Cover a file that is a mount of its own, such as a container's ``/etc/hosts``."""
        copy = self._layers / f"{next(self._numbers)}"
        if _copy_small_file(source, copy):
            _mount(copy, self._inside(source), None, _BIND)
        else:
            self._bind(source, is_read_only=True)

    def _mount_overlay(self, source: Path, target: Path) -> Path:
        """Mount an overlay of `source` on `target`. Return the folder that takes the changes."""
        upper, work = (self._layers / f"{next(self._numbers)}" for _ in range(2))
        work.mkdir()
        foreign = sorted(folder for folder in self._foreign_folders if source in folder.parents)
        for folder in (source, *foreign):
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
            _make_read_only(target)


def _make_read_only(mount: Path) -> None:
    try:
        flags = os.statvfs(mount).f_flag
        if not flags & os.ST_RDONLY:
            kept = flags & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
            _mount(None, mount, None, _REMOUNT | _BIND | _READ_ONLY | kept)
    except OSError as error:  # No caller may go on with a writable view of real files.
        raise RuntimeError(f"{mount} cannot be made read-only: {error}") from None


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


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    libc("unshare", _NEW_USERS | _NEW_MOUNTS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _copy_small_file(source: Path, copy: Path) -> bool:
    """Copy a file if it is small and readable, and return whether it was."""
    with contextlib.suppress(OSError):
        if source.is_file() and source.stat().st_size <= _LARGEST_COPY:
            shutil.copy2(source, copy)
            return True
    return False


def _foreign_folders(named: list[Path]) -> set[Path]:
    """Return the folders of other owners that this user may write to, and those above them.

    The kernel copies nothing into a layer whose owner a user namespace does not know, so the layer
    gets these folders beforehand.
    """
    found = {folder for path in named for folder in Path(os.path.realpath(path), "_").parents}
    pending = deque([*(path for path in found if os.access(path, os.W_OK)), Path("/")])
    for _ in range(_SEARCHED_FOLDERS):
        folder = pending.popleft() if pending else None
        if folder is None or folder in {_PROC, _SYS, *_SYSTEM}:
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
