"""Writes the headers, and compiles the libraries for the Python that is running."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from npu_bridge.acl_c import sources
from npu_bridge.base.environment import snapshot

LIBRARY = "libascendcl.so"
#: The other names that programs link. Each is a link to the one library.
ALIASES = (
    "libacl_cblas.so",
    "libacl_dvpp.so",
    "libacl_op_compiler.so",
    "libacl_retr.so",
    "libascend_hal.so",
    "libmsprofiler.so",
)

_PACKAGE = Path(__file__).resolve().parent
_INPUTS = ("build.py", "embed.c", "interface.txt", "native.c", "sources.py", "table.py")
_COMPILERS = ("cc", "gcc", "clang")
# Threads and exit handlers point into the library, so dlclose must not unload it.
_FLAGS = ("-shared", "-fPIC", "-fexceptions", "-pthread", f"-Wl,-soname,{LIBRARY},-z,nodelete")


class BuildError(RuntimeError):
    """The libraries cannot be built. The text says what to install."""


def fingerprint() -> str:
    """Return a short text that changes whenever the headers or the libraries would."""
    digest = hashlib.sha256(ascii((_settings(), sys.version, os.uname().machine)).encode())
    for name in _INPUTS:
        digest.update((_PACKAGE / name).read_bytes())
    return digest.hexdigest()[:16]


def write_headers(include_folder: Path) -> None:
    """Write ``acl/acl.h`` and its companions under the folder."""
    for name, text in sources.headers().items():
        path = include_folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def write_libraries(lib_folder: Path) -> None:
    """Compile ``libascendcl.so`` into the folder, and link the other names to it."""
    settings = _settings()
    if not os.path.isfile(settings["LIBPYTHON"]):
        raise BuildError(
            f"AscendCL for C needs a shared libpython, and {settings['LIBPYTHON']} is missing. "
            f"Install it (apt install libpython{sysconfig.get_python_version()}, or dnf install "
            "python3-libs), or use a Python that was configured with --enable-shared."
        )
    if (compiler := next(filter(None, map(shutil.which, _COMPILERS)), None)) is None:
        raise BuildError(
            f"AscendCL for C needs a C compiler, and none of {', '.join(_COMPILERS)} is on the "
            "PATH. Install one (apt install g++, or dnf install gcc-c++)."
        )
    lib_folder.mkdir(parents=True, exist_ok=True)
    # Built beside its place and then renamed, since a running program may have the old one mapped.
    with tempfile.TemporaryDirectory(dir=lib_folder) as scratch:
        folder = Path(scratch)
        write_headers(folder)
        (folder / "ascendcl.c").write_text(sources.library(settings), encoding="utf-8")
        _compile([compiler, *_FLAGS, f"-I{_PACKAGE}", "ascendcl.c", "-o", LIBRARY, "-ldl"], folder)
        for alias in ALIASES:
            (folder / alias).symlink_to(LIBRARY)
        for name in (LIBRARY, *ALIASES):
            (folder / name).replace(lib_folder / name)


def _compile(command: list[str], folder: Path) -> None:
    # Under check, the compiler's scratch files may not touch a TMPDIR in the user's project.
    variables = snapshot() | {"TMPDIR": str(folder.absolute())}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise BuildError(
            f"{command[0]} could not compile {LIBRARY}. If it lacks the C library's headers, "
            f"install them (apt install libc6-dev, or dnf install glibc-devel).\n{done.stderr}"
        )


def _settings() -> dict[str, str]:
    """Return what the library must know to start this environment's Python."""
    return {
        "LIBPYTHON": str(_libpython()),
        "PYTHON_EXECUTABLE": sys.executable,
        "PACKAGE_PARENT": str(_PACKAGE.parents[1]),
    }


def _libpython() -> Path:
    """Return the shared libpython, or where it would be.

    Debian's and conda's programs are linked statically, and have the library beside them.
    """
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folder = Path(sysconfig.get_config_var("LIBDIR"))
    places = (
        folder,
        folder / (sysconfig.get_config_var("MULTIARCH") or ""),
        Path(sys.base_prefix, "lib"),
    )
    return next((place / name for place in places if (place / name).is_file()), folder / name)
