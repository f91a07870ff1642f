"""Adds the imports that the ported code needs, and takes out Horovod's."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import libcst as cst
from libcst import matchers, metadata

from npu_bridge.convert import advice
from npu_bridge.convert.calls import SourceFile
from npu_bridge.convert.names import bindings
from npu_bridge.convert.spellings import NPU_INIT, is_library
from npu_bridge.convert.targets import PortTarget

#: What a star import of npu_init binds, and a script may well have of its own.
_COMMON_NAMES = (
    *("backend", "close_session", "create_group", "experimental_options", "get_rank_id"),
    *("get_rank_size", "os", "session", "tf", "util"),
)
_COMPAT = "npu_device.compat.v1"
#: Where a TensorFlow 2 script takes a name from. The adapter's other names are in its npu_init.
_IMPORTS_IN_V2 = {
    **{module: f"import {module}" for module in ("atexit", "npu_device", "os")},
    "tf": "import tensorflow.compat.v1",
    "NPUEstimator": f"from {_COMPAT}.estimator.npu.npu_estimator import NPUEstimator",
    "NPURunConfig": f"from {_COMPAT}.estimator.npu.npu_config import NPURunConfig",
}
_MODELS = (".Model", ".Sequential", ".load_model", ".model_from_json")
_WITHOUT_KERAS_SESSION = (
    "enable_eager_execution",
    "enable_v2_behavior",
    "Estimator",
    "_to_estimator",
)


def _imported(node: cst.Import | cst.ImportFrom) -> list[str]:
    return [name for _, name in bindings(node)]


class Imports:
    """Decides which imports to add to a file, where, and which to remove."""

    def __init__(self, file: SourceFile, module: cst.Module, starts_device: bool) -> None:
        self._file, self._module, self._starts_device = file, module, starts_device
        self._all = [n for n in file.names.parents if isinstance(n, cst.Import | cst.ImportFrom)]

    def insertions(self) -> dict[cst.CSTNode, list[str]]:
        """Map statements to the lines that go in front of them.

        The new import comes just before TensorFlow's, and so after any variables that the script
        sets for TensorFlow.
        """
        file = self._file
        loaders = [node for node in self._all if self._loads(node)]
        by_scope: dict[Any, list[cst.CSTNode]] = {}
        for node in loaders:
            by_scope.setdefault(file.names.scopes[node], []).append(self._statement_of(node))
        at_top = [s for scope, s in by_scope.items() if isinstance(scope, metadata.GlobalScope)]
        anchors = [min(statements, key=file.line_of) for statements in at_top or by_scope.values()]
        start = []
        if self._starts_device:
            start.append(file.target.value.replace("npu_device", file.import_name("npu_device")))
        if at_top and file.target is not PortTarget.EAGER and self._starts_keras():
            start.append(f"{file.import_name('set_keras_session_npu_config')}()")
        is_v1 = file.target is PortTarget.NPU_INIT
        lines = self._lines(bool(at_top)) if is_v1 else self._lines_in_v2(anchors if at_top else [])
        found = {anchor: list(lines) for anchor in anchors}
        for anchor in anchors if start else ():
            if first := self._first_after_libraries(anchor) if at_top else anchor:
                found.setdefault(first, []).extend(start)
                if file.target is PortTarget.COMPAT and self._starts_device:
                    advice.on_compat(file, anchor)
        return found

    def is_unused_horovod(self, node: cst.Import | cst.ImportFrom) -> bool:
        file = self._file
        own = {node: name for node, name in file.references.items() if "()" not in name}
        left = (node for node, name in own.items() if name.partition(".")[0] == "hvd")
        bound = (name or "horovod" for name, _ in bindings(node))
        return (
            all(name.startswith("horovod") and is_library(name) for name in _imported(node))
            and all(map(file.is_replaced, left))
            and not any(file.modules.is_exported(file.path, name) for name in bound)
        )

    def _loads(self, node: cst.Import | cst.ImportFrom) -> bool:
        return self._file.modules.loads_tensorflow(_imported(node), self._file.path)

    def _statement_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """Return the outermost statement around `node` in its function or module."""
        parents = self._file.names.parents
        while not isinstance(parents[node], cst.Module) and not (
            isinstance(parents[node], cst.IndentedBlock)
            and isinstance(parents[parents[node]], cst.FunctionDef)
        ):
            node = parents[node]
        return node

    def _lines(self, is_at_top: bool) -> list[str]:
        file = self._file
        imported = file.modules.imported_by(file.path)
        has_star = f"{NPU_INIT}.*" in imported
        has_import = any(name.startswith(NPU_INIT) for name in imported)
        missing = {
            name: local
            for name, local in sorted(file.needed_imports.items())
            if not (file.names.bound_to(local) and name in ("tf", "atexit") and is_at_top)
            if f"{NPU_INIT}.{name}" not in imported
        }
        lines = (
            [_as("import atexit", "atexit", missing.pop("atexit"))] if "atexit" in missing else []
        )
        if not has_import and is_at_top and self._can_take_a_star():
            return [*lines, f"from {NPU_INIT} import *"]
        names = [_as(n, n, local) for n, local in missing.items() if not has_star or n != local]
        if names:
            one_line = ", ".join(names)
            block = "(\n" + "".join(f"    {name},\n" for name in names) + ")"
            return [*lines, f"from {NPU_INIT} import {one_line if len(one_line) < 60 else block}"]
        return lines if has_import else [*lines, f"import {NPU_INIT}"]

    def _lines_in_v2(self, at_top: list[cst.CSTNode]) -> list[str]:
        """Import each name by itself. A star would make ``tf`` TensorFlow 1."""
        end = self._first_after_libraries(at_top[0]) if at_top else None
        early = list(itertools.takewhile(lambda statement: statement is not end, self._module.body))
        imports = (node for node in self._all if self._file.names.parents[node] in early)
        present = {bound or name for node in imports for bound, name in bindings(node)}
        lines = (
            _as(_IMPORTS_IN_V2.get(name, f"from {_COMPAT}.npu_init import {name}"), name, local)
            for name, local in self._file.needed_imports.items()
            if local not in present
        )
        return sorted(lines, key=lambda line: (line.startswith("from"), line))

    def _can_take_a_star(self) -> bool:
        """Whether a star import would rebind no name of this file, or of those that import it."""
        file = self._file
        return (
            all(name == local for name, local in file.needed_imports.items())
            and all(file.names.bound_to(name, at_top=True) <= {name} for name in _COMMON_NAMES)
            and not file.modules.stars(file.path)
            and "*" not in file.modules.exported[file.path]
        )

    def _starts_keras(self) -> bool:
        """Whether to set Keras's session here. Only a main file may, or weights could be lost."""
        file = self._file
        names = set(file.references.values())
        has_own = matchers.Name("set_keras_session_npu_config") | matchers.Name("set_session")
        return (
            any(name.startswith("tf.keras.") and name.endswith(_MODELS) for name in names)
            and not any(name.endswith(_WITHOUT_KERAS_SESSION) for name in names)
            and not file.modules.exported[file.path]
            and not matchers.findall(self._module, has_own)
        )

    def _first_after_libraries(self, anchor: cst.CSTNode) -> cst.CSTNode | None:
        """The first statement that could use Keras, also by importing a file that does."""
        body = list(self._module.body)
        for statement in body[body.index(anchor) :]:  # type: ignore[arg-type]
            imports = [node for node in self._all if self._statement_of(node) is statement]
            is_plain = isinstance(statement, cst.SimpleStatementLine) and imports
            if not is_plain or any(
                self._loads(n) and not any(map(is_library, _imported(n))) for n in imports
            ):
                return statement
        return None


def _as(text: str, name: str, local: str) -> str:
    return text if name == local else f"{text} as {local}"


def in_front_of(statement: Any, lines: Sequence[str]) -> list[Any]:
    """Put `lines` before `statement`, which keeps the comment right above it."""
    new: list[Any] = [cst.parse_statement(line) for line in lines]
    blanks = [i for i, line in enumerate(statement.leading_lines) if line.comment is None]
    if new and blanks and isinstance(new[0].body[0], cst.Import | cst.ImportFrom):
        lines_above, cut = statement.leading_lines, blanks[-1] + 1
        new[0] = new[0].with_changes(leading_lines=lines_above[:cut])
        statement = statement.with_changes(leading_lines=lines_above[cut:])
    return [*new, statement]
