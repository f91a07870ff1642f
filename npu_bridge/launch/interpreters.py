"""Makes every Python that a job starts this interpreter, with `npu_bridge.launch.activation`.

``PYTHONPATH`` is enough for children that run ``sys.executable``. But shell scripts call
``python3.7``, and some overwrite ``PYTHONPATH``. So ``PATH`` also gets a folder of wrapper scripts
with such names, and with the names of the vendor's tools.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
import sys
import tempfile
from collections.abc import MutableMapping
from pathlib import Path

from npu_bridge.base import files
from npu_bridge.base.environment import variable

_STARTUP = str(Path(__file__).with_name("startup"))
_DEFAULTS = str(Path(_STARTUP, "defaults.sh"))
_NAMES = (
    "python",
    "python3",
    "python3.5",
    "python3.6",
    "python3.7",
    "python3.7.5",
    f"python3.{sys.version_info.minor}",
)
_PYTHON_WRAPPER = f"""#!/bin/sh
startup={shlex.quote(_STARTUP)}
case "$PYTHONPATH:" in
"$startup":*) ;;
*) export PYTHONPATH="$startup${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
export NPU_BRIDGE_PREFIX={shlex.quote(sys.prefix)}
exec {shlex.quote(sys.executable)} "$@"
"""
#: Sources defaults.sh before a script, since sh has nothing like ``BASH_ENV``.
_SHELL_WRAPPER = f"""#!/bin/sh
first={shlex.quote(f". {shlex.quote(_DEFAULTS)}")}
case "${{1--}}" in
-c) [ $# -gt 1 ] && command=$2 && shift 2 && exec /bin/sh -c "$first; $command" "$@" ;;
[-+]*) ;;
*/*) [ -f "$1" ] && exec /bin/sh -c "$first"'; . "$0"' "$@" ;;
*) [ -f "$1" ] && exec /bin/sh -c "$first"'; . "./$0"' "$@" ;;
esac
exec /bin/sh "$@"
"""
_WRAPPERS = dict.fromkeys(_NAMES, _PYTHON_WRAPPER) | {"sh": _SHELL_WRAPPER}
_WRAPPERS |= {
    tool: _PYTHON_WRAPPER.replace(' "$@"', f' -m npu_bridge {tool} "$@"')
    for tool in ("atc", "msame", "npu-smi")
}


def add_to(environment: MutableMapping[str, str], cache: Path | None = None) -> None:
    """Set the variables that start the wrappers. Those go in `cache`, or in the user's cache."""
    environment["NPU_BRIDGE_PREFIX"] = sys.prefix
    if environment.get("BASH_ENV", _DEFAULTS) != _DEFAULTS:
        environment["NPU_BRIDGE_BASH_ENV"] = environment["BASH_ENV"]
    environment["BASH_ENV"] = _DEFAULTS
    environment["PYTHONPATH"] = _prepend(_STARTUP, environment.get("PYTHONPATH", ""))
    environment["PATH"] = _prepend(str(_wrapper_folder(cache)), environment.get("PATH", os.defpath))


def _prepend(folder: str, search_path: str) -> str:
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([folder, *(other for other in others if other != folder)])


def _wrapper_folder(cache: Path | None) -> Path:
    """Return the folder of wrappers. It is kept, since background jobs outlive the launcher."""
    digest = hashlib.sha256(os.fsencode(repr(_WRAPPERS))).hexdigest()[:16]
    with contextlib.suppress(OSError, RuntimeError):  # No home, or one that is read-only.
        cache = cache or Path(variable("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        folder = _write_wrappers(cache / "npu_bridge" / f"bin-{digest}")
        if os.access(folder / _NAMES[0], os.X_OK):
            return folder
    return _write_wrappers(Path(tempfile.mkdtemp(prefix="npu-bridge-")))


def _write_wrappers(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, wrapper in _WRAPPERS.items():
        if not (folder / name).exists():
            with files.atomic_path(folder / name) as draft:  # The ranks of a job all start at once.
                draft.write_bytes(os.fsencode(wrapper))
                draft.chmod(0o755)
    return folder
