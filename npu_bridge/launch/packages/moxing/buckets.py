"""Maps ``obs://bucket/x`` and ``s3://bucket/x`` to ``bucket/x`` in the user's folder."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be, show

ROOT_VARIABLE = "NPU_BRIDGE_OBS_ROOT"

Url = str | os.PathLike[str]


def is_remote(url: object) -> bool:
    return isinstance(url, str) and url.lower().startswith(("obs://", "s3://"))


def local(url: Url) -> str:
    """Return the local path for `url`, as text: a `Path` would drop a final slash."""
    given = os.fspath(url)
    if not given:
        raise FileNotFoundError(errno.ENOENT, "An empty path names no file or folder", given)
    if not is_remote(given):
        if re.match(r"\w+:/", given):  # Another scheme, or what `normpath` leaves of ours.
            raise ValueError(must_be("url", "a local path, or start with obs:// or s3://", given))
        return given
    if not os.path.isdir(folder := variable(ROOT_VARIABLE)):
        rule = f"the folder that holds the buckets, to use {show(url)}"
        raise ValueError(must_be(ROOT_VARIABLE, rule, folder))
    root, key = os.path.realpath(folder), given.partition("://")[2]
    path = f"{root}/{key}"
    bucket = key.partition("/")[0]
    if bucket in ("", ".") or ".." in key.split("/") or not is_inside(path, root):
        rule = f"a bucket or a path in one, which has no '..' and stays in {root}"
        raise ValueError(must_be("url", rule, url))
    return path


def is_inside(path: str, folder: str) -> bool:
    """Whether `path` lies below `folder`, once links are followed."""
    return Path(os.path.realpath(folder)) in Path(os.path.realpath(path)).parents


def names_folder(url: Url) -> bool:
    """Whether `url` can only be a folder, whatever exists."""
    given = os.fspath(url)
    is_bucket = is_remote(given) and given.count("/") == 2
    return is_bucket or os.path.basename(given) in ("", ".", "..")


def writable(url: Url) -> str:
    """Return the local path of a file to write, and create its folders, as a bucket would."""
    path = local(url)
    if names_folder(url) or os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "A file cannot have a folder's name", os.fspath(url))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return path
