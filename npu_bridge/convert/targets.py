"""Chooses the adapter that each file of a project is ported to."""

from __future__ import annotations

import ast
import enum
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from npu_bridge.compat.sources import Signs
from npu_bridge.convert.modules import Modules
from npu_bridge.convert.spellings import NPU_INIT
from npu_bridge.launch import dialect

_NEEDS_GRAPH = re.compile(
    r"(estimator|tpu)\.(\w*(Estimator|Classifier|Regressor)|model_to_estimator)$"
    r"|\b(disable_eager_execution|disable_v2_behavior|enable_v1)$"
)
_STARTS = re.compile(r"^(npu\w*\.open|open\.as_default)$|\benable_v1$")
#: What both versions have, but with another meaning.
_DIFFERS = re.compile(r"(nn\.dropout|\.fit|\bGRU|\bLSTM)$")
_SESSION = re.compile("[Ss]ession$")
_OVERRIDE = "If it is for TensorFlow 2, convert it again with --tensorflow 2."


class PortTarget(enum.Enum):
    """An adapter. Its value is the statement that starts it."""

    NPU_INIT = f"from {NPU_INIT} import *"
    #: TensorFlow 2 with an Estimator, or with eager execution turned off.
    COMPAT = "npu_device.compat.enable_v1()"
    EAGER = "npu_device.open().as_default()"


class Targets:
    """Judges each script with the files that it imports. `requested` overrides the dialect."""

    def __init__(
        self, trees: Mapping[PurePath, ast.Module], modules: Modules, requested: int | None
    ) -> None:
        self._requested = requested
        self._names = {file: _names_in(tree, modules, file) for file, tree in trees.items()}
        self._signs = {file: self._signs_in(file, tree) for file, tree in trees.items()}
        #: Maps each file that may be started to all the files that then run.
        self._scripts = {
            file: {file, *modules.reached_by(modules.imported_by(file), file)}
            for file in trees
            if not modules.exported[file] or "__name__" in self._names[file]
            if modules.loads_tensorflow(modules.imported_by(file), file)
        }
        self._of_project = self._merged(trees)
        self.of_project = self._choose(trees)
        self._by_file: dict[PurePath, PortTarget] = {}
        for files in self._scripts.values():
            target = self._choose(files)
            # TensorFlow 1's import must not get into a file that a TensorFlow 2 script shares.
            undecided = (f for f in files if self._by_file.get(f) in (None, PortTarget.NPU_INIT))
            self._by_file |= dict.fromkeys(undecided, target)

    def of(self, file: PurePath) -> PortTarget:
        return self._by_file.get(file, self.of_project)

    def must_start_device(self, file: PurePath) -> bool:
        """Whether `file` is a TensorFlow 2 script that does not start the device yet."""
        if self.of(file) is PortTarget.NPU_INIT or file.name == "__init__.py":
            return False
        return file in self._scripts and not any(
            self._signs[each].imports_npu_device and self._has(_STARTS, [each])
            for each in self._scripts[file]
        )

    def doubts(self) -> Iterator[tuple[PurePath, str, str]]:
        """Yield each script whose port to TensorFlow 1 is a guess, with a message and a remedy."""
        for script, files in () if self._requested else self._scripts.items():
            signs = self._deciding(files)
            if self.of(script) is not PortTarget.NPU_INIT or signs.adapter_1:
                continue
            if signs.version_2:
                old, new = min(signs.version_1), min(signs.version_2)
                message = f"This is ported as TensorFlow 1, for {old}, but only 2 has {new}."
                yield script, message, _OVERRIDE
            elif (
                not signs.version_1
                and self._has(_DIFFERS, files)
                and not self._has(_SESSION, files)
            ):
                message = "Nothing says which TensorFlow this is for, so it is ported as 1."
                yield script, message, _OVERRIDE

    def _choose(self, files: Iterable[PurePath]) -> PortTarget:
        if (self._requested or _dialect_of(self._deciding(files))) == 1:
            return PortTarget.NPU_INIT
        return PortTarget.COMPAT if self._has(_NEEDS_GRAPH, files) else PortTarget.EAGER

    def _has(self, pattern: re.Pattern[str], files: Iterable[PurePath]) -> bool:
        return any(pattern.search(name) for file in files for name in self._names[file])

    def _deciding(self, files: Iterable[PurePath]) -> Signs:
        """Return the signs in `files`, or those in the project if they have none."""
        signs = self._merged(files)
        return self._of_project if signs == Signs() else signs

    def _merged(self, files: Iterable[PurePath]) -> Signs:
        merged = Signs()
        for file in files:
            for field, value in vars(self._signs[file]).items():
                setattr(merged, field, getattr(merged, field) | value)
        return merged

    def _signs_in(self, file: PurePath, tree: ast.Module) -> Signs:
        signs = Signs()
        signs.add(tree)
        names = self._names[file]
        signs.eager |= {name for name in names if name.startswith("tensorflow.compat.v2")}
        if "torch" not in names and ".numpy()" in names:
            signs.eager.add("numpy()")
        return signs


def _dialect_of(signs: Signs) -> int:
    if signs.adapter_1 and not signs.needs_npu_device:
        return 1
    # Both have tensorflow.compat.v1, so it does not outweigh a name that only one has.
    if signs.version_2 and signs.version_1 <= {"tensorflow.compat.v1"}:
        return 2
    return dialect.written_for(signs)


def _names_in(tree: ast.Module, modules: Modules, file: PurePath) -> set[str]:
    """Return the file's imports, plain names, and the last two parts of each dotted name."""
    names = set(modules.imported_by(file))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            owner = getattr(node.value, "func", node.value)
            names.add(f"{getattr(owner, 'attr', None) or getattr(owner, 'id', '')}.{node.attr}")
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "numpy":
            names.add(".numpy()")
    return names
