"""Reads a script and its local modules for signs of TensorFlow 1 and 2, and runs nothing."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from npu_bridge.compat.installed import is_installed

#: The variable that overrides the launcher's guess of the dialect.
VARIABLE = "NPU_BRIDGE_TENSORFLOW"
MAX_FILES = 500
MAX_BYTES = 4 << 20

_OURS = ("acl", "hccl", "npu_bridge", "npu_device")
_VERSION_1 = re.compile(
    r"(npu_bridge\.(npu_init|estimator|hccl|helper|npu_cpu|tbe)|tf_slim|tensorflow\.("
    r"contrib|app|flags|gfile|layers|logging|Session|InteractiveSession|ConfigProto|placeholder|"
    r"get_variable|variable_scope|get_default_graph|global_variables_initializer|set_random_seed|"
    r"enable_eager_execution|train\.(Saver|\w+Optimizer|Monitored\w+|get_\w*global_step)))\b"
)
_VERSION_2 = re.compile(
    r"(tensorflow_addons|tensorflow\.(optimizers|experimental\.numpy|nn\.(gelu|silu)|"
    r"random\.(set_seed|Generator)|summary\.create_file_writer|data\.AUTOTUNE|"
    r"config\.(list_physical_devices|set_visible_devices|run_functions_eagerly)|"
    r"keras\.(layers\.(MultiHeadAttention|experimental|Rescaling|TextVectorization)|"
    r"mixed_precision\.(set_global_policy|LossScaleOptimizer)|utils\.set_random_seed)))\b"
)
_EAGER = ("tensorflow.function", "tensorflow.GradientTape")


@dataclasses.dataclass
class Signs:
    """The dotted names in some source code that tell which TensorFlow it was written for."""

    #: Whether it imports ``npu_device`` anywhere, and whether outside any block too.
    imports_npu_device: bool = False
    needs_npu_device: bool = False
    #: The paths of the adapter for TensorFlow 1 that it uses.
    adapter_1: set[str] = dataclasses.field(default_factory=set)
    #: Names that only TensorFlow 1 has.
    version_1: set[str] = dataclasses.field(default_factory=set)
    #: Names that only TensorFlow 2 has.
    version_2: set[str] = dataclasses.field(default_factory=set)
    #: Names that both have, but that scripts for TensorFlow 1 seldom use.
    eager: set[str] = dataclasses.field(default_factory=set)

    def is_plainly_version_2(self) -> bool:
        return bool(self.version_2 or self.eager) and not self.version_1

    def add(self, tree: ast.Module, always_runs: bool = True) -> None:
        """Add the signs in one module."""
        bound = {}
        for node, name, alias in _imports(tree):
            bound[alias.asname or alias.name.partition(".")[0]] = (
                name if alias.asname or isinstance(node, ast.ImportFrom) else name.partition(".")[0]
            )
            if name.partition(".")[0] == "npu_device":
                self.imports_npu_device = True
                self.needs_npu_device |= always_runs and node in tree.body
            elif name == "tensorflow.compat.v1" and alias.asname == "tf":
                self.version_1.add(name)
            self._add_name(name)
        for each in ast.walk(tree):
            parts: list[str] = []
            while isinstance(each, ast.Attribute):
                parts, each = [each.attr, *parts], each.value
            if parts and isinstance(each, ast.Name) and each.id in bound:
                self._add_name(".".join([bound[each.id], *parts]))

    def _add_name(self, name: str) -> None:
        if match := _VERSION_1.match(name):
            (self.adapter_1 if name.startswith("npu_bridge") else self.version_1).add(match[0])
        elif match := _VERSION_2.match(name):
            self.version_2.add(match[0])
        elif name in _EAGER:
            self.eager.add(name)


def how_to_choose(dialect: int) -> str:
    return (
        f"If the script is for TensorFlow {dialect}, start it with `npu-bridge run --tensorflow "
        f"{dialect}`, or set {VARIABLE}={dialect} for the launcher."
    )


def parse(source: str | bytes) -> ast.Module:
    """Parse `source`. What Python cannot read counts as empty, and fails when it is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def read(files: Iterable[Path], folders: Iterable[Path] = (), code: str = "") -> Signs:
    """Read `code`, `files`, and the modules that they import from beside them or from `folders`.

    The nearest modules come first, and reading ends at `MAX_FILES` or `MAX_BYTES`.
    """
    signs, search = Signs(), list(folders)
    queue = collections.deque((file, True) for file in files)
    seen: set[Path] = set()
    bytes_left = MAX_BYTES

    def add(tree: ast.Module, folder: Path, always_runs: bool) -> None:
        signs.add(tree, always_runs)
        search.extend(each for each in _added_to_path(tree, folder) if each not in search)
        for node, name, _ in _imports(tree):
            level = getattr(node, "level", 0)
            roots = [folder, *folder.parents][level - 1 : level] if level else [*search, folder]
            is_certain = always_runs and node in tree.body
            queue.extend((file, is_certain) for file in module_files(name.lstrip("."), roots))

    add(parse(code), Path(), True)
    while queue and len(seen) < MAX_FILES:
        # A module that is imported in both ways counts as always imported.
        file, always_runs = entry = next((each for each in queue if each[1]), queue[0])
        queue.remove(entry)
        if file not in seen and os.path.isfile(file) and os.access(file, os.R_OK):
            seen.add(file)
            if (size := file.stat().st_size) <= bytes_left:
                bytes_left -= size
                add(parse(file.read_bytes()), file.parent, always_runs)
    return signs


def module_files(name: str, folders: Iterable[Path]) -> list[Path]:
    """Return the files that an import of `name` runs, from the first folder that has any."""
    parts = name.split(".")
    for folder in () if parts[0] in _OURS else folders:
        if not (os.path.isdir(folder / parts[0]) or os.path.isfile(folder / f"{parts[0]}.py")):
            continue
        paths = (folder.joinpath(*parts[: count + 1]) for count in range(len(parts)))
        files = (file for path in paths for file in (path / "__init__.py", Path(f"{path}.py")))
        if found := list(filter(os.path.isfile, files)):
            return found
    return []


@functools.cache
def main_program() -> tuple[str, str]:
    """Return how Python was started: ``-c`` and code, ``-m`` and a module, or "" and a path.

    The first call must come before the script changes its arguments or its folder.
    """
    kind = "".join(sys.argv[:1])
    if kind in ("-c", "-m") and len(sys.argv) <= len(sys.orig_argv):
        return kind, re.sub(rf"^-\w*?{kind[1]}", "", sys.orig_argv[-len(sys.argv)])
    return "", os.path.realpath(kind)


@functools.cache
def of_running_script() -> Signs:
    """Read the main program, and the user's files that are running now."""
    folders = [Path(entry).absolute() for entry in sys.path if _is_users(os.path.abspath(entry))]
    kind, target = main_program()
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    names = [f.f_code.co_filename for f in frames if _package(f.f_globals) not in _OURS]
    # A process that multiprocessing has spawned learns of its script only later.
    names.append(getattr(sys.modules["__main__"], "__file__", None) or "")
    if kind == "-m":
        names += map(str, module_files(f"{target}.__main__", folders))
    elif not kind:
        names += [os.path.join(target, "__main__.py"), target]
    files = [Path(name).absolute() for name in reversed(names) if name and _is_users(name)]
    return read(files, folders, target if kind == "-c" else "")


def _package(members: dict[str, object]) -> str:
    return str(members.get("__name__")).partition(".")[0]


def _is_users(path: str) -> bool:
    return not path.startswith(os.path.dirname(os.__file__)) and not is_installed(path)


def _imports(tree: ast.Module) -> Iterator[tuple[ast.stmt, str, ast.alias]]:
    """Yield each import's statement, dotted name and alias. A relative name starts with a dot."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node, alias.name, alias) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * bool(node.level) + (f"{node.module}." if node.module else "")
            yield from ((node, module + alias.name, alias) for alias in node.names)


def _added_to_path(tree: ast.Module, folder: Path) -> Iterator[Path]:
    """Yield the folders that a module may add to ``sys.path``: those it names, and its parent."""
    for node in ast.walk(tree):
        owner = getattr(getattr(node, "func", None), "value", None)
        is_path = isinstance(owner, ast.Attribute) and owner.attr == "path"
        if is_path and getattr(getattr(owner, "value", None), "id", None) == "sys":
            values = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
            texts = [value for value in values if isinstance(value, str)]
            yield from (folder.joinpath(*texts), Path(*texts), folder.parent)
