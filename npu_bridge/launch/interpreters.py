"""Makes every Python that a job starts this interpreter, with `npu_bridge.launch.activation`.

``PYTHONPATH`` is enough for children that run ``sys.executable``. But shell scripts call
``python3.7``, and some overwrite ``PYTHONPATH``. So the launcher's toolkit has wrapper scripts
with such names, beside those with the names of the vendor's tools.
"""

from __future__ import annotations

import shlex
import sys
from collections.abc import MutableMapping
from pathlib import Path

from npu_bridge.launch.toolkit_layout import prepended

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
#: The scripts of a toolkit, by their path in it. Only the launcher's has more than the tools.
TOOLS = {
    f"bin/{tool}": _PYTHON_WRAPPER.replace(' "$@"', f' -m npu_bridge {tool} "$@"')
    for tool in ("ais_bench", "atc", "msame", "npu-smi")
}
COMMANDS = TOOLS | {f"bin/{name}": _PYTHON_WRAPPER for name in _NAMES} | {"bin/sh": _SHELL_WRAPPER}


def add_to(environment: MutableMapping[str, str]) -> None:
    """Set the variables that prepare each Python and each shell."""
    environment["NPU_BRIDGE_PREFIX"] = sys.prefix
    if environment.get("BASH_ENV", _DEFAULTS) != _DEFAULTS:
        environment["NPU_BRIDGE_BASH_ENV"] = environment["BASH_ENV"]
    environment["BASH_ENV"] = _DEFAULTS
    environment["PYTHONPATH"] = prepended(_STARTUP, environment.get("PYTHONPATH", ""))
