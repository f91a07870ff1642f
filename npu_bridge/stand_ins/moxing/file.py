"""``moxing.file``, on local folders. It opens no connection."""

from __future__ import annotations

import builtins
import glob as globbing
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from npu_bridge.base.messages import must_be
from npu_bridge.compat import patches
from npu_bridge.compat.patches import When, patch
from npu_bridge.stand_ins.moxing.buckets import Url, is_remote, local, writable

_walk, _glob = os.walk, globbing.glob  # `shift` replaces them.


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def set_auth(*args: Any, **kwargs: Any) -> None:
    """Local folders need no keys, and none is kept."""


def File(name: Url, mode: str = "r", **kwargs: Any) -> IO[Any]:
    path = local(name) if "r" in mode else writable(name)
    return path.open(mode, encoding=None if "b" in mode else kwargs.get("encoding", "utf-8"))


def read(url: Url, binary: bool = False) -> Any:
    with File(url, "rb" if binary else "r") as file:
        return file.read()


def write(url: Url, data: str | bytes, binary: bool = False) -> None:
    content = data.encode() if isinstance(data, str) else memoryview(data)
    writable(url).write_bytes(content)


def append(url: Url, data: str | bytes, binary: bool = False) -> None:
    with File(url, "ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


def exists(url: Url) -> bool:
    return local(url).exists()


def is_directory(url: Url) -> bool:
    return local(url).is_dir()


def stat(url: Url) -> FileStatistics:
    status = local(url).stat()
    return FileStatistics(status.st_size, status.st_mtime_ns, is_directory(url))


def get_size(url: Url, recursive: bool = False) -> int:
    if not is_directory(url):
        return stat(url).length
    inside = (stat(os.path.join(url, name)) for name in list_directory(url, recursive))
    return sum(entry.length for entry in inside if not entry.is_directory)


def make_dirs(url: Url) -> None:
    local(url).mkdir(parents=True, exist_ok=True)


mk_dir = make_dirs


def list_directory(url: Url, recursive: bool = False) -> list[str]:
    """Paths relative to `url`, in order."""
    found = []
    for name in sorted(os.listdir(local(url))):
        found.append(name)
        if recursive and is_directory(inner := os.path.join(url, name)):
            found += (os.path.join(name, deeper) for deeper in list_directory(inner, True))
    return found


def walk(url: Url, *args: Any, **kwargs: Any) -> Iterator[tuple[str, list[str], list[str]]]:
    top = str(local(url))
    for folder, folders, files in _walk(top, *args, **kwargs):
        below = folder.removeprefix(top).lstrip("/")
        name = os.path.join(url, below) if below else os.fspath(url)
        local(name)  # With followlinks, it could have left.
        yield name, folders, files


def glob(url: str, *, recursive: bool = False) -> list[str]:
    if not is_remote(url):
        return sorted(_glob(url, recursive=recursive))
    scheme, _, rest = url.partition("://")
    bucket, _, pattern = rest.lstrip("/").partition("/")
    local(url)
    names = _glob(pattern, root_dir=local(f"{scheme}://{bucket}"), recursive=recursive)
    return [found for name in sorted(names) if exists(found := f"{scheme}://{bucket}/{name}")]


def remove(url: Url, recursive: bool = False) -> None:
    path = local(url)
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    elif recursive:
        shutil.rmtree(path)
    else:
        path.rmdir()


def rename(src_url: Url, dst_url: Url) -> None:
    shutil.move(local(src_url), writable(dst_url))


def copy(src_url: Url, dst_url: Url, client_id: int = 0) -> None:
    if is_directory(dst_url):
        dst_url = os.path.join(dst_url, os.path.basename(src_url))
    source = local(src_url)
    if source.resolve(strict=True) != local(dst_url).resolve():
        shutil.copyfile(source, writable(dst_url))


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
    names = list_directory(src_url, recursive=True) if file_list is None else file_list
    make_dirs(dst_url)
    for name in names:
        if os.path.isabs(name) or ".." in name.split("/"):
            raise ValueError(must_be("Each of file_list", "a path inside src_url", name))
        source, destination = os.path.join(src_url, name), os.path.join(dst_url, name)
        if is_directory(source):
            make_dirs(destination)
        else:
            copy(source, destination)


def shift(src: str, dst: str) -> None:
    """Let `open`, and the functions of `os` and `glob`, take a bucket's paths."""
    if (src, dst) != ("os", "mox"):
        raise ValueError(must_be("src and dst", "'os' and 'mox'", (src, dst)))
    _shift()


@patch(When.ASKED, "`open`, `os`, `glob`", "Take a bucket's paths, after `moxing.file.shift`")
def _shift() -> None:
    def redirect(owner: Any, name: str, remote: Callable[..., Any]) -> None:
        def call(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return (remote if any(map(is_remote, args[:2])) else stock)(*args, **kwargs)

        patches.wrap(owner, name, call)

    def on_local(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda url, *args, **kwargs: function(local(url), *args, **kwargs)

    def open_remote(url: str, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        return (local if "r" in mode else writable)(url).open(mode, *args, **kwargs)

    for name in ("listdir", "makedirs", "mkdir", "remove", "rmdir", "scandir", "stat"):
        redirect(os, name, on_local(getattr(os, name)))
    redirect(os, "rename", rename)
    redirect(os, "walk", walk)
    redirect(globbing, "glob", glob)
    redirect(builtins, "open", open_remote)
