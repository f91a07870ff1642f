"""Follows the imports between the files of a project."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from npu_bridge.convert.spellings import NPU_INIT, is_library

_MAX_HOPS = 20


def imports_in(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, "*" or "" for ``import a``, with the dotted name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or "", alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            yield from ((alias.asname or alias.name, module + alias.name) for alias in node.names)


def _aliases(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield the assignments that only rename an attribute, such as ``K = tf.keras.backend``."""
    for node in tree.body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute):
            yield from ((ast.unparse(target), ast.unparse(node.value)) for target in node.targets)


class Modules:
    def __init__(self, trees: Mapping[PurePath, ast.Module]) -> None:
        """Index `trees`, whose paths are relative to the project's folder."""
        self._imports = {file: list(imports_in(tree)) for file, tree in trees.items()}
        self._locate = functools.cache(self._search)
        self._aliases = {file: dict(_aliases(tree)) for file, tree in trees.items()}
        #: What other files import from each: names, a star, or "" for the module itself.
        self.exported: dict[PurePath, set[str]] = {file: set() for file in trees}
        for file, imports in self._imports.items():
            for _, name in imports:
                if found := self._locate(name, file):
                    self.exported[found[0]].add(".".join(found[1]))

    def is_exported(self, file: PurePath, name: str) -> bool:
        return not self.exported[file].isdisjoint({name, "*"})

    def stars(self, file: PurePath) -> list[str]:
        """The modules that it imports with a star, each with its final dot."""
        return [name[:-1] for bound, name in self._imports[file] if bound == "*"]

    def imported_by(self, file: PurePath) -> list[str]:
        return [name for _, name in self._imports[file]]

    def loads_tensorflow(self, names: Iterable[str], file: PurePath) -> bool:
        """Whether importing `names` loads TensorFlow, directly or through the project's files."""
        return any(name.startswith(NPU_INIT) or self._reaches_library(name, file) for name in names)

    def reached_by(self, names: Iterable[str], file: PurePath) -> set[PurePath]:
        """Return the project's files that run when `file` imports `names`."""
        seen, pending = set[PurePath](), [(name, file) for name in names]
        while pending:
            if (found := self._locate(*pending.pop())) and found[0] not in seen:
                seen.add(found[0])
                pending += [(other, found[0]) for other in self.imported_by(found[0])]
        return seen

    def _reaches_library(self, name: str, file: PurePath) -> bool:
        files = self.reached_by([name], file)
        return is_library(name) or any(is_library(n) for f in files for n in self.imported_by(f))

    def follow(self, name: str, file: PurePath, hops: int = _MAX_HOPS) -> str:
        """The library's name behind one such as ``utils.tf.Session``."""
        found = self._locate(name, file)
        if not (found and found[1] and hops):
            return name
        module, (member, *rest) = found
        if alias := self._aliases[module].get(member):
            member, *more = alias.split(".")
            rest = more + rest
        targets = [target for bound, target in self._imports[module] if bound == member]
        targets += [member] * is_library(member) + [star + member for star in self.stars(module)]
        followed = (self.follow(".".join([target, *rest]), module, hops - 1) for target in targets)
        return next(filter(is_library, followed), name)

    def _search(self, name: str, file: PurePath) -> tuple[PurePath, list[str]] | None:
        """The project's file that `name` starts with, and the rest of the name."""
        if is_library(name):
            return None
        parts = name.lstrip(".").split(".")
        level = len(name) - len(name.lstrip("."))
        # Any folder above a file may be the one that its script is started in.
        for folder in file.parents[level - 1 : level] if level else file.parents:
            for length in range(len(parts), -1 if level else 0, -1):
                base = folder.joinpath(*parts[:length])
                for candidate in (base / "__init__.py", PurePath(f"{base}.py")):
                    if candidate in self._imports and candidate != file:
                        return candidate, parts[length:]
        return None
