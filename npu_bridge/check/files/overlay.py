"""The file system as a checked script sees it: the user's files, under a layer of its changes.

A file that was there before is never changed. Writing to it makes a *shadow* in a private folder,
and deleting it only hides it. A new file is a shadow if it is a product of training. Other new
files are real, since TensorFlow's kernels and other programs may have to read them.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_PRODUCT = re.compile(
    r"^checkpoint($|\.tmp)|ckpt|tfevents|^saved_model|^timeline.*\.json|\.data-\d+-of-\d+"
    r"|\.(pbtxt|pb|meta|index|h5|hdf5|keras|tflite)($|\.tmp)",
    re.IGNORECASE,
)
_NEW_FOLDERS = "new-folders"
_thread = threading.local()


def is_busy() -> bool:
    """Whether the overlay itself is at work on this thread, and so must see the real files."""
    return getattr(_thread, "is_busy", False)


def _on_real_files(method: F) -> F:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        before, _thread.is_busy = is_busy(), True
        try:
            return method(*args, **kwargs)
        finally:
            _thread.is_busy = before

    return cast(F, call)


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), path)


def _key(path: Any) -> str:
    """One name for each directory entry. A link is an entry of its own."""
    folder, name = os.path.split(os.fsdecode(path).rstrip(os.sep) or os.sep)
    if name in ("", os.curdir, os.pardir):
        return os.path.realpath(os.path.join(folder, name))
    return os.path.join(os.path.realpath(folder), name)


def _like(path: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(path, bytes) else text


class Overlay:
    """Each ``to_*`` method gives the path to use in place of the script's own."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)
        self._hidden: set[str] = set()
        self._created: set[str] = set()

    def covers(self, path: Any) -> bool:
        """False for descriptors, URLs, devices and the private folder itself."""
        if is_busy() or not isinstance(path, str | bytes | os.PathLike):
            return False
        text = os.fsdecode(path)
        is_special = text.startswith((self._folder + os.sep, "/proc/", "/dev/fd/", "/dev/std"))
        return bool(text) and not is_special and "://" not in text

    @_on_real_files
    def to_read(self, path: Any) -> Any:
        key = _key(path)
        if key in self._hidden or os.path.isfile(self._shadow(key)):
            return _like(path, self._shadow(key) if self._has_shadow(key) else self._gone(key))
        return path

    @_on_real_files
    def to_write(self, path: Any, *, keep: bool = False, is_product: bool = False) -> Any:
        """With `keep`, the file's content is wanted, as for appending."""
        key = _key(path)
        shadow = self._shadow(key)
        if self._has_shadow(key):
            return _like(path, shadow)
        is_special = os.path.exists(key) and not os.path.isfile(key)
        if key in self._created or is_special or not os.path.isdir(os.path.dirname(key)):
            return path
        if not (os.path.lexists(key) or is_product or _PRODUCT.search(os.path.basename(key))):
            self._created.add(key)
            return path
        os.makedirs(os.path.dirname(shadow), exist_ok=True)
        if keep and key not in self._hidden and os.path.isfile(key):
            shutil.copyfile(key, shadow)
        return _like(path, shadow)

    @_on_real_files
    def to_save(self, prefix: Any) -> Any:
        """For a checkpoint's prefix. A script may end one with a slash."""
        folder, name = os.path.split(os.fsdecode(prefix))
        self.make_folders(folder or os.curdir)
        shadows = self._shadow(os.path.realpath(folder))
        os.makedirs(shadows, exist_ok=True)
        return _like(prefix, os.path.join(shadows, name))

    def to_restore(self, prefix: Any) -> Any:
        index = os.fsdecode(prefix) + ".index"
        found = self.to_read(index)
        return self.to_read(prefix) if found == index else _like(prefix, found[: -len(".index")])

    @_on_real_files
    def to_discard(self) -> str:
        """A folder for output that nobody will read."""
        folder = os.path.join(self._folder, "discarded")
        os.makedirs(folder, exist_ok=True)
        return folder

    @_on_real_files
    def exists(self, path: Any) -> bool:
        return os.path.lexists(self.to_read(path))

    @_on_real_files
    def shadows_in(self, folder: Any) -> list[os.DirEntry[str]]:
        shadows = self._shadow(os.path.realpath(os.fsdecode(folder)))
        if not os.path.isdir(shadows):
            return []
        with os.scandir(shadows) as entries:
            return [entry for entry in entries if entry.is_file()]

    @_on_real_files
    def names_in(self, folder: Any) -> list[str]:
        names = os.listdir(os.fsdecode(self.to_read(folder)))
        real = os.path.realpath(os.fsdecode(folder))
        visible = [name for name in names if os.path.join(real, name) not in self._hidden]
        return list(dict.fromkeys([*visible, *(entry.name for entry in self.shadows_in(folder))]))

    @_on_real_files
    def make_folder(self, path: Any, mode: int = 0o777) -> None:
        key = _key(path)
        if key in self._hidden and os.path.isdir(key):
            self._hidden.remove(key)  # What it held stays hidden.
            return
        os.mkdir(path, mode)
        self._created.add(key)
        with open(os.path.join(self._folder, _NEW_FOLDERS), "a") as record:
            record.write(json.dumps(key) + "\n")

    @_on_real_files
    def make_folders(self, path: Any) -> None:
        folder = Path(os.fsdecode(path)).absolute()
        for part in (*reversed(folder.parents), folder):
            if not self.exists(part):
                with contextlib.suppress(FileExistsError):  # Another rank was faster.
                    self.make_folder(part)

    @_on_real_files
    def remove_file(self, path: Any) -> None:
        key = _key(path)
        if not self.exists(path):
            raise _error(errno.ENOENT, path)
        if self._is_folder(key):
            raise _error(errno.EISDIR, path)
        if self._has_shadow(key):
            os.remove(self._shadow(key))
        self._drop(key, os.remove)

    @_on_real_files
    def remove_folder(self, path: Any) -> None:
        if self.names_in(path):
            raise _error(errno.ENOTEMPTY, path)
        self._drop(_key(path), os.rmdir)

    @_on_real_files
    def remove_tree(self, path: Any) -> None:
        key = _key(path)
        if not self._is_folder(key):
            self.remove_file(path)
            return
        for name in self.names_in(path):
            self.remove_tree(os.path.join(key, name))
        self.remove_folder(key)

    @_on_real_files
    def rename(self, source: Any, target: Any) -> None:
        old, new = _key(source), _key(target)
        if not self.exists(old):
            raise _error(errno.ENOENT, source)
        if old == new:
            return
        if self._is_folder(old):
            self.make_folders(new)
            for name in self.names_in(old):
                self.rename(os.path.join(old, name), os.path.join(new, name))
            self.remove_folder(old)
            return
        is_ours = old in self._created
        destination = self.to_write(new, is_product=not is_ours)
        if os.path.isdir(destination):
            raise _error(errno.EISDIR, target)
        if is_ours or self._has_shadow(old):
            shutil.move(self.to_read(old), destination)
            self._drop(old, os.remove)
        else:
            shutil.copyfile(old, destination)
            self._hidden.add(old)

    def _drop(self, key: str, remove: Callable[[str], None]) -> None:
        if key in self._created:
            self._created.remove(key)
            with contextlib.suppress(OSError):
                remove(key)
        if os.path.lexists(key):
            self._hidden.add(key)

    def _is_folder(self, key: str) -> bool:
        return os.path.isdir(key) and not os.path.islink(key)

    def _has_shadow(self, key: str) -> bool:
        return os.path.isfile(self._shadow(key))

    def _shadow(self, key: str) -> str:
        return os.path.join(self._folder, "shadows") + key

    def _gone(self, key: str) -> str:
        """A path at which there is never anything."""
        return os.path.join(self._folder, "deleted") + key


def remove_empty_folders(folder: str) -> None:
    """Remove the folders that the overlays in `folder` have made, unless they hold real files."""
    record = Path(folder, _NEW_FOLDERS)
    made = map(json.loads, record.read_text().splitlines()) if record.exists() else ()
    for path in sorted(made, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(path)
