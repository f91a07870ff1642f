"""``moxing.file``, on local folders. It opens no connection."""

from __future__ import annotations

import builtins
import errno
import glob as globbing
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from npu_bridge.base.files import TEMPORARY_NAME
from npu_bridge.base.messages import must_be
from npu_bridge.compat import patches
from npu_bridge.compat.patches import When, patch
from npu_bridge.launch.packages.moxing.buckets import (
    Url,
    is_inside,
    is_remote,
    local,
    names_folder,
    writable,
)
from npu_bridge.launch.packages.moxing.streams import File as File
from npu_bridge.launch.packages.moxing.streams import opened

MoxFileNotExistsException = FileNotFoundError
MoxFileBaseException = MoxFileReadException = MoxFileWriteException = OSError

_is_temporary = re.compile(TEMPORARY_NAME).match


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def set_auth(*args: Any, **kwargs: Any) -> None:
    """Do nothing: local folders need no keys."""


def read(url: Url, binary: bool = False) -> Any:
    with File(url, "rb" if binary else "r") as file:
        return file.read()


def write(url: Url, data: str | bytes, binary: bool = False) -> None:
    _store(url, "wb", data)


def append(url: Url, data: str | bytes, binary: bool = False) -> None:
    _store(url, "ab", data)


def _store(url: Url, mode: str, data: str | bytes) -> None:
    content = data.encode() if isinstance(data, str) else memoryview(data)
    with opened(url, mode) as file:
        file.write(content)


def append_remote(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(
        "append_remote is not emulated. Use append(url, read(other_url, binary=True))."
    )


def exists(url: Url) -> bool:
    return url != "" and os.path.exists(local(url))


def is_directory(url: Url) -> bool:
    return url != "" and os.path.isdir(local(url))


def stat(url: Url) -> FileStatistics:
    status = os.stat(local(url))
    return FileStatistics(status.st_size, status.st_mtime_ns, is_directory(url))


def get_size(url: Url, recursive: bool = False) -> int:
    """The bytes of a file, or of a folder's files. A local folder always counts all below it."""
    if not is_directory(url):
        return stat(url).length
    names = list_directory(url, recursive or not is_remote(url), skip_dir=True)
    return sum(stat(os.path.join(url, name)).length for name in names)


def make_dirs(url: Url) -> None:
    os.makedirs(local(url), exist_ok=True)


def mk_dir(url: Url) -> None:
    """Make one folder, whose parent must exist."""
    Path(local(url)).mkdir(exist_ok=True)


def scan_dir(url: Url) -> Iterator[os.DirEntry[str]]:
    entries = (entry for entry in os.scandir(local(url)) if not _is_temporary(entry.name))
    return iter(sorted(entries, key=lambda entry: entry.name))


def list_directory(
    url: Url,
    recursive: bool = False,
    *,
    remove_sep: bool = True,
    skip_dir: bool = False,
    skip_file: bool = False,
) -> list[str]:
    """Paths relative to `url`, in order. Without `remove_sep`, a folder's ends in a slash."""
    found = []
    for entry in scan_dir(url):
        is_folder = entry.is_dir()
        found.append(entry.name + "/" * is_folder)
        if recursive and is_folder:
            inside = list_directory(os.path.join(url, entry.name), True, remove_sep=False)
            found += (f"{entry.name}/{name}" for name in inside)
    kept = [name for name in found if not (skip_dir if name.endswith("/") else skip_file)]
    return [name.removesuffix("/") for name in kept] if remove_sep else kept


def walk(url: Url, *args: Any, **kwargs: Any) -> Iterator[tuple[str, list[str], list[str]]]:
    top = "" if url == "" else local(url)
    for folder, folders, files in os.walk(top, *args, **kwargs):
        below = folder.removeprefix(top).lstrip("/")
        name = os.path.join(url, below) if below else os.fspath(url)
        local(name)  # With followlinks, it could have left.
        yield name, folders, [file for file in files if not _is_temporary(file)]


def glob(url: Url, *, recursive: bool = False) -> list[str]:
    if not is_remote(url := os.fspath(url)):
        return sorted(globbing.glob(url, recursive=recursive))
    local(url)
    scheme, _, pattern = url.partition("://")
    root = os.path.dirname(local(f"{scheme}://{pattern.partition('/')[0]}"))
    names = globbing.glob(pattern, root_dir=root, recursive=recursive)
    return [found for name in sorted(names) if exists(found := f"{scheme}://{name}")]


def remove(url: Url, recursive: bool = False) -> None:
    """Remove a file, or with `recursive` a folder. Where `url` names neither, nothing happens."""
    path = local(url)
    if not os.path.isdir(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
    elif recursive and Path(path).is_symlink():
        Path(path).unlink()
    elif recursive:
        shutil.rmtree(path)


def rename(src_url: Url, dst_url: Url) -> None:
    """Move a file or a folder. A folder's files join those that `dst_url` has."""
    source, is_folder = local(src_url), stat(src_url).is_directory
    if not is_folder and names_folder(dst_url):
        dst_url = _in_folder(dst_url, src_url)
    target = local(dst_url)
    if os.path.realpath(source) == os.path.realpath(target):
        return
    if is_inside(target, source):
        raise ValueError(must_be("dst_url", "outside src_url", dst_url))
    if is_folder:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(source, target if is_folder else writable(dst_url))
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY, errno.EEXIST):
            raise
        copy_parallel(src_url, dst_url)
        remove(src_url, recursive=True)


def copy(src_url: Url, dst_url: Url, client_id: int = 0) -> None:
    """Copy a file, to a new name or into a folder."""
    if is_directory(dst_url) or names_folder(dst_url):
        dst_url = _in_folder(dst_url, src_url)
    with open(local(src_url), "rb") as source:
        if not (exists(dst_url) and os.path.samefile(source.name, local(dst_url))):
            with opened(dst_url, "wb") as target:
                shutil.copyfileobj(source, target)


def _in_folder(folder: Url, file: Url) -> str:
    local(folder)  # Joined to an empty path, the name would mean the working folder.
    return os.path.join(folder, os.path.basename(file))


def copy_parallel(
    src_url: Url,
    dst_url: Url,
    file_list: Sequence[str] | None = None,
    threads: int = 16,
    is_processing: bool = True,
    use_queue: bool = False,
) -> None:
    """Copy a file, or what a folder holds. `file_list` picks files by their relative paths."""
    if not is_directory(src_url):
        copy(src_url, dst_url)
        return
    source, target = local(src_url), local(dst_url)
    names = list_directory(src_url, recursive=True) if file_list is None else list(file_list)
    for name in names:
        if os.path.isabs(name) or ".." in Path(name).parts:
            raise ValueError(must_be("Each of file_list", "a path inside src_url", name))
    if os.path.realpath(source) == os.path.realpath(target):
        return
    if is_inside(target, source):  # Or each call would copy the last one's copy.
        own = os.path.relpath(os.path.realpath(target), os.path.realpath(source))
        names = [name for name in names if not Path(name).is_relative_to(own)]
    elif any(is_inside(os.path.join(target, name), source) for name in names):
        raise ValueError(must_be("dst_url", "a folder where no copy lands in src_url", dst_url))
    make_dirs(dst_url)
    for name in names:
        original, duplicate = os.path.join(src_url, name), os.path.join(dst_url, name)
        if is_directory(original):
            make_dirs(duplicate)
        else:
            writable(duplicate)  # `copy` would put it inside a folder of that name.
            copy(original, duplicate)


def shift(src: str, dst: str) -> None:
    """Let `open`, and the functions of `os`, `glob` and `shutil`, take a bucket's paths."""
    if (src, dst) != ("os", "mox"):
        raise ValueError(must_be("src and dst", "'os' and 'mox'", (src, dst)))
    _shift()


def _open(url: str, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if "r" in mode and "+" not in mode:
        return open(local(url), mode, *args, **kwargs)
    return File(url, mode, *args, **kwargs)


def _copy_file(src: Url, dst: Url, **_: Any) -> Url:
    copy(src, dst)
    return _in_folder(dst, src) if is_directory(dst) else dst


def _copy_tree(
    src: Url, dst: Url, symlinks: bool = False, ignore: Any = None, *_: Any, **__: Any
) -> Url:
    def kept(below: str) -> Iterator[str]:
        names = list_directory(folder := os.path.join(src, below) if below else os.fspath(src))
        for name in sorted(set(names) - set(ignore(folder, names) if ignore else ())):
            yield (path := os.path.join(below, name))
            if is_directory(os.path.join(src, path)):
                yield from kept(path)

    copy_parallel(src, dst, list(kept("")))
    return dst


def _redirect(owner: Any, name: str, paths: str, remote: Callable[..., Any] | None = None) -> None:
    """Send a call to `remote` if one of its first parameters, named in `paths`, is in a bucket.

    Without `remote`, the stock function gets the local path.
    """

    def call(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        named = [key for key in paths.split()[len(args) :] if key in kwargs]
        if not any(map(is_remote, [*args[: len(paths.split())], *map(kwargs.get, named)])):
            return stock(*args, **kwargs)
        url, *rest = *args, *map(kwargs.pop, named)
        return remote(url, *rest, **kwargs) if remote else stock(local(url), *rest, **kwargs)

    original = getattr(owner, name)
    patches.wrap(owner, name, call)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in able:  # `shutil` asks.
            able.add(getattr(owner, name))


@patch(
    When.ASKED, "`open`, `os`, `glob`, `shutil`", "Take a bucket's paths, after `moxing.file.shift`"
)
def _shift() -> None:
    _redirect(builtins, "open", "file", _open)
    _redirect(globbing, "glob", "pathname", glob)
    _redirect(os, "listdir", "path", list_directory)
    _redirect(os, "makedirs", "name", lambda url, *_, **__: make_dirs(url))
    _redirect(os, "mkdir", "path", lambda url, *_, **__: mk_dir(url))
    _redirect(os, "walk", "top", walk)
    _redirect(os.path, "exists", "path", exists)
    _redirect(os.path, "getsize", "filename", get_size)
    _redirect(os.path, "isdir", "s", is_directory)
    _redirect(shutil, "copytree", "src dst", _copy_tree)
    _redirect(shutil, "rmtree", "path", lambda url, *_, **__: remove(url, recursive=True))
    for name in ("rmdir", "scandir", "stat"):
        _redirect(os, name, "path")
    for name in ("remove", "unlink"):
        _redirect(os, name, "path", remove)
    for name in ("rename", "replace"):
        _redirect(os, name, "src dst", rename)
    for name in ("copy", "copy2", "copyfile"):
        _redirect(shutil, name, "src dst", _copy_file)
