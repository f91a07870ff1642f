"""What a toolkit folder holds, and the variables that lead a build to it.

The vendor has moved its folders between releases, and each sample expects one of those layouts.
So the files stand once, in ``bin``, ``include`` and ``lib64``, and the other folders link to them.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path

_ARCHITECTURE = os.uname().machine
_FILES = ("bin", "include", "lib64")
_PARTS = ("acllib", "atc", "compiler", "fwkacllib", "runtime", "toolkit")
_PLATFORMS = (f"{_ARCHITECTURE}-linux", *(["arm64-linux"] if _ARCHITECTURE == "aarch64" else []))
#: Where the samples install their own libraries, such as AclLite.
EMPTY_FOLDERS = ("thirdpart/include", "thirdpart/lib")


def export_to(environment: MutableMapping[str, str], folder: Path) -> None:
    """Set the variables for the toolkit in `folder`. Those that the user has set are kept."""
    for name, value in (_vendors_variables(folder) | _common_variables(folder)).items():
        if not environment.get(name, "").strip():
            environment[name] = value
    for name, value in _search_paths(folder):
        environment[name] = prepended(value, environment.get(name, ""))


def prepended(folder: str, search_path: str) -> str:
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([folder, *(other for other in others if other != folder)])


def can_be_searched(folder: Path) -> bool:
    """Whether a search path can hold `folder`. The dynamic loader also splits at a semicolon."""
    return not {":", ";"} & set(str(folder))


def lay_out(draft: Path, folder: Path, scripts: Mapping[str, str]) -> None:
    """Add the scripts and links to `draft`, which has the C files and will be moved to `folder`."""
    for name, text in {**scripts, "set_env.sh": _set_env(folder)}.items():
        (draft / name).parent.mkdir(exist_ok=True)
        (draft / name).write_bytes(os.fsencode(text))
        (draft / name).chmod(0o755)
    libraries = [f"lib64/{name}" for name in os.listdir(draft / "lib64")]
    # No link leads to a folder above itself, so a tool that follows links comes to an end.
    links = {
        "lib64/stub": libraries,
        **dict.fromkeys(_PARTS, _FILES),
        **dict.fromkeys(_PLATFORMS, (*_FILES, *_PARTS)),
        "latest": (*_FILES, *_PARTS, *_PLATFORMS, "thirdpart"),
        "ascend-toolkit": ("latest", "set_env.sh"),
    }
    for parent, targets in links.items():
        (draft / parent).mkdir()
        for target in targets:
            (draft / parent / Path(target).name).symlink_to(Path("..", Path(target).name))


def _vendors_variables(folder: Path) -> dict[str, str]:
    home = folder / "latest"  # Scripts source $ASCEND_HOME_PATH/../set_env.sh.
    homes = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_HOME", "ACL_ROOT_PATH", "DDK_PATH")
    return dict.fromkeys(homes, str(home)) | {"NPU_HOST_LIB": str(home / "runtime/lib64/stub")}


def _common_variables(folder: Path) -> dict[str, str]:
    """Return the variables whose names another build may use too."""
    return {
        "INSTALL_DIR": str(folder / "latest"),
        "install_path": str(folder / "latest"),
        "THIRDPART_PATH": str(folder / "thirdpart"),
        "CPU_ARCH": _ARCHITECTURE,
    }


def _search_paths(folder: Path) -> Iterator[tuple[str, str]]:
    yield "PATH", str(folder / "bin")
    yield "CPATH", str(folder / "include")
    yield "LIBRARY_PATH", str(folder / "lib64")
    yield "LD_LIBRARY_PATH", str(folder / "thirdpart/lib")
    yield "LD_LIBRARY_PATH", str(folder / "lib64")


def _set_env(folder: Path) -> str:
    lines = ["# Source this file to build and run AscendCL programs on npu_bridge's emulated NPU."]
    for name, value in _vendors_variables(folder).items():
        lines.append(f"export {name}={shlex.quote(value)}")
    for name, value in _common_variables(folder).items():
        lines.append(f'[ -n "${{{name}-}}" ] || export {name}={shlex.quote(value)}')
    for name, value in _search_paths(folder):
        entry = shlex.quote(value)
        add = f'export {name}={entry}"${{{name}:+:${name}}}"'
        lines.append(f'case ":${{{name}-}}:" in *:{entry}:*) ;; *) {add} ;; esac')
    return "\n".join(lines) + "\n"
