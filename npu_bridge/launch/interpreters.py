"""Makes every Python below the launcher this one, started with `npu_bridge.launch.activation`.

``PYTHONPATH`` reaches the children of ``sys.executable``. Shell scripts say ``python3.7``, and
some overwrite ``PYTHONPATH``, so ``PATH`` also gets a folder of small programs with those names,
and with those of the vendor's tools.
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
_PROGRAM = f"""#!/bin/sh
startup={shlex.quote(_STARTUP)}
case "$PYTHONPATH:" in
"$startup":*) ;;
*) export PYTHONPATH="$startup${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
export NPU_BRIDGE_PREFIX={shlex.quote(sys.prefix)}
exec {shlex.quote(sys.executable)} "$@"
"""
#: Unlike bash, sh reads no file before a script.
_SHELL = f"""#!/bin/sh
first={shlex.quote(f". {shlex.quote(_DEFAULTS)}")}
case "${{1--}}" in
-c) [ $# -gt 1 ] && command=$2 && shift 2 && exec /bin/sh -c "$first; $command" "$@" ;;
[-+]*) ;;
*/*) [ -f "$1" ] && exec /bin/sh -c "$first"'; . "$0"' "$@" ;;
*) [ -f "$1" ] && exec /bin/sh -c "$first"'; . "./$0"' "$@" ;;
esac
exec /bin/sh "$@"
"""
_PROGRAMS = dict.fromkeys(_NAMES, _PROGRAM) | {"sh": _SHELL}
_PROGRAMS |= {
    tool: _PROGRAM.replace(' "$@"', f' -m npu_bridge {tool} "$@"') for tool in ("atc", "msame")
}


def add_to(environment: MutableMapping[str, str]) -> None:
    environment["NPU_BRIDGE_PREFIX"] = sys.prefix
    if environment.get("BASH_ENV", _DEFAULTS) != _DEFAULTS:
        environment["NPU_BRIDGE_BASH_ENV"] = environment["BASH_ENV"]
    environment["BASH_ENV"] = _DEFAULTS
    environment["PYTHONPATH"] = _prepend(_STARTUP, environment.get("PYTHONPATH", ""))
    environment["PATH"] = _prepend(str(_programs()), environment.get("PATH", os.defpath))


def _prepend(folder: str, search_path: str) -> str:
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([folder, *(other for other in others if other != folder)])


def _programs() -> Path:
    """The folder of programs. It stays, since background jobs outlive the launcher."""
    digest = hashlib.sha256(os.fsencode(repr(_PROGRAMS))).hexdigest()[:16]
    with contextlib.suppress(OSError, RuntimeError):  # No home, or one that is read-only.
        cache = Path(variable("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        folder = _fill(cache / "npu_bridge" / f"bin-{digest}")
        if os.access(folder / _NAMES[0], os.X_OK):
            return folder
    return _fill(Path(tempfile.mkdtemp(prefix="npu-bridge-")))


def _fill(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, program in _PROGRAMS.items():
        if not (folder / name).exists():
            with files.drafting(folder / name) as draft:  # The ranks of a job all start at once.
                draft.write_bytes(os.fsencode(program))
                draft.chmod(0o755)
    return folder
