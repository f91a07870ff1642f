"""Writes a toolkit folder: where the user asks, or in the launcher's cache."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import sysconfig
import tempfile
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from npu_bridge.acl_c import build
from npu_bridge.base import files
from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be, show
from npu_bridge.launch import interpreters, toolkit_layout

#: Has a digest of each file that we wrote, so that no other is ever replaced.
_MANIFEST = ".npu_bridge_toolkit.json"
#: Stand-ins for the compilers, if no library could be built. They come last on ``PATH``.
_STAND_INS = "missing"
_COMPILERS = ("g++", "c++")


def write(folder: Path) -> None:
    """Write a toolkit to a folder that is new or empty, or bring one of ours up to date.

    A `ValueError` or a `build.BuildError` leaves the folder as it was.
    """
    folder = folder.absolute()
    if not toolkit_layout.can_be_searched(folder):
        raise ValueError(must_be("DIR", "a path without ':' or ';', to go on PATH", str(folder)))
    written = _manifest(folder).get("files")
    if written is None and os.path.lexists(folder) and (not folder.is_dir() or os.listdir(folder)):
        rule = "a folder that is new or empty, or a toolkit that this command wrote"
        raise ValueError(must_be("DIR", rule, str(folder)))
    with tempfile.TemporaryDirectory(prefix="npu-bridge-") as temporary:
        draft = Path(temporary)
        _add_c_interface(draft)
        toolkit_layout.lay_out(draft, folder, interpreters.TOOLS)
        _refuse_to_overwrite(folder, _digests(draft), written or {})
        folder.mkdir(parents=True, exist_ok=True)
        if written is None:  # An interrupted run can then be repeated.
            files.write_json(folder / _MANIFEST, {"files": {}})
        _install(draft, folder, None)


def add_to(environment: MutableMapping[str, str], cache: Path | None = None) -> None:
    """Give a job the launcher's toolkit, which is kept in `cache` or in the user's cache."""
    folder = _cached(cache)
    environment.setdefault("PATH", os.defpath)
    toolkit_layout.export_to(environment, folder)
    if (folder / _STAND_INS).exists():
        environment["PATH"] += f"{os.pathsep}{folder / _STAND_INS}"


def _cached(cache: Path | None) -> Path:
    """Return the launcher's toolkit. It is kept, since background jobs outlive the launcher."""
    sources = [Path(source).read_bytes() for source in (__file__, toolkit_layout.__file__)]
    digest = _digest(repr((build.fingerprint(), interpreters.COMMANDS, sources)).encode())
    with contextlib.suppress(OSError, RuntimeError):  # No home, or one that is read-only.
        cache = cache or Path(variable("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        folder = cache / "npu_bridge" / f"toolkit-{digest}"
        if toolkit_layout.can_be_searched(folder):
            if not _is_current(folder):
                _fill_once(folder)
            if os.access(folder / "bin" / "python", os.X_OK):
                return folder
    folder = Path(tempfile.mkdtemp(prefix="npu-bridge-"))
    _fill(folder)
    return folder


def _is_current(folder: Path) -> bool:
    manifest = _manifest(folder)
    if not manifest or not all(os.path.lexists(f"{folder}/{name}") for name in manifest["files"]):
        return False
    return not manifest.get("failed_with") or manifest["failed_with"] == _build_tools()


def _build_tools() -> str:
    """Return a text that changes when a compiler, C's headers or libpython is installed."""
    compilers = [shutil.which(name) for name in ("cc", "gcc", "clang")]
    folders = ("/usr/include", sysconfig.get_config_var("LIBDIR"))
    return repr((compilers, [os.path.getmtime(each) for each in folders if os.path.isdir(each)]))


def _fill_once(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:  # The ranks of a job all start at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_current(folder):
            _fill(folder)


def _fill(folder: Path) -> None:
    """Write the launcher's toolkit. If it cannot have the libraries, it tells a C build why."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as temporary:
        draft, scripts, failed_with = Path(temporary), interpreters.COMMANDS, None
        try:
            _add_c_interface(draft)
            shutil.rmtree(folder / _STAND_INS, ignore_errors=True)
        except build.BuildError as error:
            message = f"npu_bridge has no AscendCL for C: {' '.join(str(error).split())}"
            for header in (draft / "include").rglob("*.h"):
                header.write_text(f"#error {json.dumps(message)}\n")
            stand_in = f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(message)} >&2\nexit 127\n"
            scripts = scripts | {f"{_STAND_INS}/{name}": stand_in for name in _COMPILERS}
            failed_with = _build_tools()
        toolkit_layout.lay_out(draft, folder, scripts)
        _install(draft, folder, failed_with)


def _add_c_interface(draft: Path) -> None:
    for name in ("include", "lib64"):
        (draft / name).mkdir()
    build.write_headers(draft / "include")
    build.write_libraries(draft / "lib64")


def _refuse_to_overwrite(folder: Path, new: Mapping[str, str], old: Mapping[str, str]) -> None:
    for name, digest in new.items():
        path = folder / name
        is_changed = os.path.lexists(path) and _digest_of(path) not in (digest, old.get(name))
        if is_changed or path.parent.resolve() != (folder.resolve() / name).parent:
            raise ValueError(
                f"{show(str(path))} is not as this command wrote it, so nothing was written. "
                "Move it away, or name another folder."
            )


def _install(draft: Path, folder: Path, failed_with: str | None) -> None:
    """Put each file in place whole, since a running program may have the old one open."""
    digests = _digests(draft)
    for name in toolkit_layout.EMPTY_FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as beside:
        for name in digests:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.move(draft / name, Path(beside, "file")), folder / name)
    files.write_json(folder / _MANIFEST, {"files": digests, "failed_with": failed_with})


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    is_valid = isinstance(manifest, dict) and isinstance(manifest.get("files"), dict)
    return manifest if is_valid else {}


def _digests(folder: Path) -> dict[str, str]:
    paths = (Path(top, name) for top, inner, names in os.walk(folder) for name in inner + names)
    return {
        str(path.relative_to(folder)): _digest_of(path)
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def _digest_of(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return _digest(path.read_bytes()) if path.is_file() else "no file"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
