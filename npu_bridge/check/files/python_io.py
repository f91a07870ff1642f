"""Sends the file operations of Python's standard library through an overlay."""

from __future__ import annotations

import builtins
import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from npu_bridge.check.files.overlay import Overlay
from npu_bridge.check.patching import Patches

_Stock = Callable[..., Any]
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _Entries:
    """What ``os.scandir`` gives."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def redirect(overlay: Overlay, patches: Patches) -> None:
    def route(owner: Any, name: str, keyword: str, ours: Callable[..., Any]) -> None:
        """`keyword` names the first parameter. A path relative to a descriptor is let through."""

        def call(stock: _Stock, *args: Any, **kwargs: Any) -> Any:
            if not args and keyword in kwargs:
                args = (kwargs.pop(keyword),)
            is_relative = any(k.endswith("dir_fd") and v is not None for k, v in kwargs.items())
            if is_relative or not args or not overlay.covers(args[0]):
                return stock(*args, **kwargs)
            return ours(stock, *args, **{k: v for k, v in kwargs.items() if "dir_fd" not in k})

        patches.wrap(owner, name, call)

    def open_file(stock: _Stock, path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener") is not None:  # It comes back through os.open.
            return stock(path, mode, *args, **kwargs)
        if set(mode).isdisjoint("wax+"):
            return stock(overlay.to_read(path), mode, *args, **kwargs)
        return stock(overlay.to_write(path, keep="w" not in mode), mode, *args, **kwargs)

    def open_descriptor(stock: _Stock, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        keep = not flags & os.O_TRUNC
        found = overlay.to_write(path, keep=keep) if flags & _WRITE_FLAGS else overlay.to_read(path)
        return stock(found, flags, *args, **kwargs)

    def look(stock: _Stock, path: Any, *args: Any, **kwargs: Any) -> Any:
        return stock(overlay.to_read(path), *args, **kwargs)

    def list_folder(stock: _Stock, path: Any) -> list[Any]:
        names = overlay.names_in(path)
        return list(map(os.fsencode, names)) if isinstance(path, bytes) else names

    def scan_folder(stock: _Stock, path: Any) -> _Entries:
        names = set(overlay.names_in(path))
        with stock(path) as entries:
            real = {os.fsdecode(entry.name): entry for entry in entries}
        found = real | {entry.name: entry for entry in overlay.shadows_in(path)}
        return _Entries([entry for name, entry in found.items() if name in names])

    def remove_tree(
        stock: _Stock, path: Any, ignore_errors: bool = False, *args: Any, **kwargs: Any
    ) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            overlay.remove_tree(path)
        else:  # It only reports the error, in the way that the script asks for.
            stock(overlay.to_read(path), ignore_errors, *args, **kwargs)

    def alter(stock: _Stock, path: Any, *args: Any, **kwargs: Any) -> None:
        found = overlay.to_write(path, keep=True) if overlay.exists(path) else overlay.to_read(path)
        stock(found, *args, **kwargs)

    for owner in (builtins, io):
        route(owner, "open", "file", open_file)
    route(os, "open", "path", open_descriptor)
    for names, ours in (
        ("stat lstat access listxattr getxattr", look),
        ("chmod utime setxattr truncate", alter),
    ):
        for name in filter(vars(os).__contains__, names.split()):
            route(os, name, "path", ours)
    route(os, "listdir", "path", list_folder)
    route(os, "scandir", "path", scan_folder)
    route(os, "mkdir", "path", lambda _, path, mode=0o777: overlay.make_folder(path, mode))
    route(os, "rmdir", "path", lambda _, path: overlay.remove_folder(path))
    for name in ("remove", "unlink"):
        route(os, name, "path", lambda _, path: overlay.remove_file(path))
    route(shutil, "rmtree", "path", remove_tree)

    def rename(stock: _Stock, src: Any, dst: Any, **kwargs: Any) -> None:
        if any(kwargs.values()) or not (overlay.covers(src) or overlay.covers(dst)):
            stock(src, dst, **kwargs)
        else:
            overlay.rename(src, dst)

    for name in ("rename", "replace"):
        patches.wrap(os, name, rename)
    # shutil asks these sets what a function can do, and they hold the stock functions.
    patches.set(os, "supports_follow_symlinks", os.supports_follow_symlinks | {os.stat, os.utime})
