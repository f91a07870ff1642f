"""Maps ``obs://bucket/x`` and ``s3://bucket/x`` to ``bucket/x`` in the user's folder."""

from __future__ import annotations

import os
from pathlib import Path

from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be, show

ROOT_VARIABLE = "NPU_BRIDGE_OBS_ROOT"

Url = str | os.PathLike[str]


def is_remote(url: object) -> bool:
    return isinstance(url, str) and url.lower().startswith(("obs://", "s3://"))


def local(url: Url) -> Path:
    """Any other path is local already."""
    if not is_remote(url):
        return Path(url)
    if not os.path.isdir(given := variable(ROOT_VARIABLE)):
        rule = f"the folder that stands in for the buckets, to use {show(url)}"
        raise ValueError(must_be(ROOT_VARIABLE, rule, given))
    root = Path(given).resolve()
    path = root / str(url).partition("://")[2].lstrip("/")
    if root not in path.resolve().parents:
        raise ValueError(must_be("url", f"a bucket or a path in one, which stays in {root}", url))
    return path


def writable(url: Url) -> Path:
    """A bucket has no real folders, so a file's are made for it."""
    path = local(url)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
