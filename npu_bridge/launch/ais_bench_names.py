"""Provides ``ais_bench.infer`` and ``python -m ais_bench``, unless the vendor's are installed.

A tool for language models also installs a package ``ais_bench``, without ``infer``. That package
still imports, and gains these two.
"""

from __future__ import annotations

import importlib.util
from importlib.machinery import ModuleSpec
from pathlib import Path

from npu_bridge.compat import imports

_COMMAND = Path(__file__).parent.parent / "cli" / "ais_bench.py"


def provide() -> None:
    imports.add_rule(_package)


def _package(name: str, path: imports.SearchPath) -> ModuleSpec | None:
    if name != "ais_bench":
        return None
    spec = imports.found_by_python(name, path) or ModuleSpec(name, None, is_package=True)
    folders = spec.submodule_search_locations or ()
    if not any(any(Path(folder).glob("infer/*.py")) for folder in folders):
        imports.alias("ais_bench.infer", "npu_bridge.launch.packages.ais_bench.infer")
        imports.add_rule(_command)
    return spec


def _command(name: str, path: imports.SearchPath) -> ModuleSpec | None:
    # ``-m`` needs the code itself, which an alias does not have.
    is_asked = name == "ais_bench.__main__"
    return importlib.util.spec_from_file_location(name, _COMMAND) if is_asked else None
