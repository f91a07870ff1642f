"""Runs a command in a copy of its folder, and lets it change nothing outside the copy.

The copy stands at the folder's own path below a new root, so ``../data`` is still there. Absolute
paths in the arguments and the environment are moved below that root too.

Landlock is the barrier. The intercepted calls add what it cannot do: they copy a file before it is
written, keep ``chmod`` and its like from real files, and allow new files in ``/dev/shm`` and
``/tmp``.
"""

from __future__ import annotations

import contextlib
import errno
import math
import os
import site
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import npu_bridge
from npu_bridge.check.sandbox import landlock, seccomp
from npu_bridge.check.sandbox.guard import Command, Guard, files_below, is_kernel_setting, remove
from npu_bridge.check.sandbox.lazy_copy import SYSTEM, LazyCopy
from npu_bridge.check.sandbox.syscalls import Effect

#: Limits on what is copied at the start: of the folder and the arguments, and of other folders.
_MOST_BYTES, _MOST_ENTRIES, _MOST_OTHER_ENTRIES = 2**28, 20_000, 2000
#: Programs hard-code these folders. What the command creates there is real, until it ends.
_SHARED = [Path(os.path.realpath(folder)) for folder in ("/tmp", "/var/tmp", "/dev/shm")]
_PACKAGE = Path(npu_bridge.__file__).parent
_INSTALLED = (*SYSTEM, Path(sys.prefix), _PACKAGE)


class WorkingCopy(Guard):
    def __init__(self, command: Command, scratch: Path) -> None:
        super().__init__(command, scratch)
        landlock.require()
        seccomp.give_up_new_privileges()
        self._call = seccomp.Interceptor(set(Effect), self._answer, seccomp.WAIT_KILLABLE).run
        self._folder, self._private = Path(command.folder), Path(command.private)
        self._writable = [scratch, self._private / "reports"]
        #: The entries of the shared folders that the command has made.
        self._made: set[Path] = set()
        self._lock = threading.Lock()
        self._bytes_for_attributes = _MOST_BYTES

        temporary = Path(
            os.path.realpath(self._folder / (command.environment.get("TMPDIR") or "/tmp"))
        )
        rendezvous = temporary / f"npu_bridge-{os.getuid()}"  # Other jobs' rendezvous files.
        self._copy = LazyCopy(scratch / "root", {self._private, rendezvous})
        self.prefix = str(self._copy.root)
        named = [self._folder, *filter(self._is_users, command.paths())]
        self._copy.copy_trees(named, _MOST_ENTRIES, _MOST_BYTES)

        environment = {name: self._moved_variable(name) for name in command.environment}
        moved = (value for value in environment.values() if value.startswith(self.prefix))
        others = {Path(value.removeprefix(self.prefix)) for value in moved} | {temporary}
        self._copy.copy_trees(sorted(others, reverse=True), _MOST_OTHER_ENTRIES, -1)
        environment["TMPDIR"] = self._short_name(self._copy.inside(temporary))
        folder = str(self._copy.inside(self._folder))
        environment["PYTHONUSERBASE"] = site.getuserbase()  # It would follow HOME.
        self.command = command._replace(
            words=[self._moved_word(word) for word in command.words],
            environment=environment | {"PWD": folder},
            folder=folder,
        )

    def written(self) -> Iterator[tuple[Path, Path]]:
        yield from self._copy.written()
        for entry in self._made:
            if not entry.is_symlink():
                for file in [entry] if entry.is_file() else files_below(entry):
                    yield file, file

    def close(self) -> None:
        with self._lock:
            for entry in self._made:
                remove(entry)

    def _enter(self) -> None:
        landlock.write_only_in(self._writable)

    def _short_name(self, folder: Path) -> str:
        """Link to `folder` from a shared one, since the path of a socket has at most 107 bytes."""
        for shared in _SHARED:
            with contextlib.suppress(OSError):
                link = shared / f"{self._private.name}-tmp"
                link.symlink_to(folder)
                self._made.add(link)
                return str(link)
        return str(folder)

    def _is_users(self, path: Path) -> bool:
        """Whether `path` is absolute, and no part of the system, of Python or of the check."""
        is_path = path.root and len(path.parts) > 1 and os.path.isdir(Path(*path.parts[:2]))
        if not is_path or any(map(os.path.isfile, path.parents)):  # Such as /gpu:0.
            return False
        barred = [*_INSTALLED, self._private]
        if path.is_relative_to(self._folder):  # It may be /usr/src/app.
            barred = [folder for folder in barred if folder not in self._folder.parents]
        return not any(map(path.is_relative_to, barred))

    def _moved(self, value: str) -> str:
        return self.prefix + value if self._is_users(Path(os.path.normpath(value))) else value

    def _moved_word(self, word: str) -> str:
        start = 0 if word.startswith("/") else word.find("=") + 1
        return word[:start] + self._moved(word[start:])

    def _moved_variable(self, name: str) -> str:
        value = self.command.environment[name]
        if name in ("PATH", "PYTHONPATH") or ":/" in value:
            return ":".join(map(self._moved_search_entry, value.split(":")))
        is_special = os.path.exists(value) and not (os.path.isdir(value) or os.path.isfile(value))
        return value if is_special else self._moved(value)

    def _moved_search_entry(self, entry: str) -> str:
        is_moved = Path(entry).is_relative_to(self._folder) and Path(entry) != _PACKAGE.parent
        return self._moved(entry) if is_moved else entry

    def _answer(self, call: seccomp.InterceptedCall) -> None:
        try:
            given = list(call.paths())
        except OSError:  # Its memory is closed to us, as after a change of user.
            return call.skip(errno.EPERM) if call.effect is Effect.ATTRIBUTE else call.proceed()
        with self._lock:
            paths = [self._copy.resolve(path, follows, call.pid) for path, follows in given]
            if call.effect is Effect.ATTRIBUTE:
                self._set_attribute(call, paths[0], *given[0])
            elif call.effect is Effect.CHDIR:
                call.proceed()
            else:
                self._write(call, paths, given[0][1])

    def _set_attribute(
        self, call: seccomp.InterceptedCall, path: Path, given: str, follows: bool
    ) -> None:
        if follows:
            self._bytes_for_attributes -= self._copy.copy_file(path, self._bytes_for_attributes)
        if self._is_own(path) and not (follows and self._copy.is_placeholder(path)):
            return call.proceed()
        # A call on a missing file must fail: Python's touch() makes the file only then.
        exists = os.path.lexists(path) or os.path.exists(given.rstrip("/"))
        call.skip(0 if exists else errno.ENOENT)

    def _write(self, call: seccomp.InterceptedCall, paths: list[Path], follows: bool) -> None:
        first, is_open = paths[0], call.effect is Effect.OPEN
        if follows or (is_open and call.open_flags & os.O_NOFOLLOW):
            truncates = is_open and bool(call.open_flags & os.O_TRUNC)
            self._copy.copy_file(first, math.inf, is_empty=truncates)
            self._copy.record_write(first)
        entries = {entry for path in paths if (entry := _shared_entry(path))}
        new = {entry for entry in entries if entry in paths and not os.path.lexists(entry)}
        opens_setting = is_open and is_kernel_setting(first) and os.path.isfile(first)
        if opens_setting and os.access(first, os.W_OK):
            call.carry_out([Path(os.devnull)])
        elif is_open and first.is_relative_to(f"/proc/{call.pid}") and os.path.isfile(first):
            call.carry_out(paths)
        elif (
            entries.isdisjoint(self._made | new)
            or not all(path in new or self._is_own(path) for path in paths)
            or (follows and self._copy.is_placeholder(first))
        ):
            call.proceed()
        elif is_open and first.is_fifo():  # It waits for its other end.
            threading.Thread(target=call.carry_out, args=[paths], daemon=True).start()
        else:
            self._made |= new
            call.carry_out(paths)
            self._made -= {entry for entry in entries if not os.path.lexists(entry)}

    def _is_own(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._writable)) or _shared_entry(path) in self._made


def _shared_entry(path: Path) -> Path | None:
    """Return the entry of a shared folder that `path` is, or lies in."""
    return next((entry for entry in (path, *path.parents) if entry.parent in _SHARED), None)
