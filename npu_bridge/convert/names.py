"""What the names in one file stand for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from npu_bridge.convert.modules import Modules
from npu_bridge.convert.spellings import NPU_INIT, canonical, is_library


def _is_of_self(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Attribute) and getattr(node.value, "value", None) == "self"


def bindings(node: cst.Import | cst.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that it binds, or a star, with the dotted name that it stands for."""
    if isinstance(node, cst.Import):
        for alias in node.names:
            package = alias.evaluated_name.partition(".")[0]
            yield (
                alias.evaluated_alias or package,
                alias.evaluated_name if alias.asname else package,
            )
        return
    module = "." * len(node.relative)
    module += f"{get_full_name_for_node(node.module)}." if node.module else ""
    if isinstance(node.names, cst.ImportStar):
        yield "*", f"{module}*"
        return
    for alias in node.names:
        yield alias.evaluated_alias or alias.evaluated_name, module + alias.evaluated_name


class Names:
    """It takes the nodes of the file as it was read."""

    def __init__(self, wrapper: cst.MetadataWrapper, file: PurePath, modules: Modules) -> None:
        self._file, self._modules = file, modules
        self.scopes: Any = wrapper.resolve(metadata.ScopeProvider)
        self.parents = wrapper.resolve(metadata.ParentNodeProvider)
        self._all_scopes = {scope for scope in self.scopes.values() if scope is not None}
        self._variables: dict[frozenset[Any], str | None] = {}
        self._of_self: dict[str, list[cst.BaseExpression | None]] = defaultdict(list)
        for node in self.parents:
            if isinstance(node, cst.AssignTarget) and _is_of_self(node.target):
                attribute = cst.ensure_type(node.target, cst.Attribute)
                self._of_self[attribute.attr.value].append(self._assigned_to(attribute))

    def of(self, node: cst.CSTNode | None) -> str:
        """The canonical name, with ``()`` for the result of a call. Empty if it is not known."""
        return canonical(self._raw(node) or "")

    def value(self, node: cst.BaseExpression | None) -> cst.BaseExpression | None:
        """For a variable that is assigned once, its value. Otherwise `node` itself."""
        values = [self._value_of(each) for each in self._assignments(node)]
        return values[0] if len(values) == 1 and values[0] is not None else node

    def uses(self, value: cst.BaseExpression) -> list[cst.CSTNode] | None:
        """The nodes that take `value`, also through a variable. None if there may be others."""
        parent = self.parents[value]
        if not isinstance(parent, cst.Assign):
            return [parent]
        target = parent.targets[0].target
        if len(parent.targets) > 1 or not isinstance(target, cst.Name):
            return None
        if self._modules.is_taken(self._file, target.value):
            return None
        accesses = {access for each in self._assignments(target) for access in each.references}
        return [self.parents[access.node] for access in accesses]

    def references(self) -> Iterator[tuple[cst.CSTNode, str]]:
        """Each whole dotted name that is read, with what it stands for."""
        for node in {access.node for scope in self._all_scopes for access in scope.accesses}:
            while isinstance(parent := self.parents.get(node), cst.Attribute):
                node = parent
            if name := self.of(node):
                yield node, name

    def meanings(self, name: str, at_top: bool = False) -> set[str]:
        """All that `name` is bound to, anywhere in the file. An empty one is the script's own."""
        scopes = {scope.globals if at_top else scope for scope in self._all_scopes}
        assignments = {each for scope in scopes for each in scope.assignments[name]}
        own = (each for each in assignments if isinstance(each, metadata.Assignment))
        return {canonical(self._bound_by(each) or "") for each in own}

    def _raw(self, node: cst.CSTNode | None) -> str | None:
        """None for what says nothing either way: a circle, or the None of a failed import."""
        if isinstance(node, cst.Name) and node.value == "None":
            return None
        if isinstance(node, cst.Call):
            called = self._raw(node.func)
            return called and f"{called}()"
        if isinstance(node, cst.Attribute) and _is_of_self(node):
            return self._agreed(self._of_self[node.attr.value], self._raw)
        if isinstance(node, cst.Attribute):
            owner = self._raw(node.value)
            return owner and self._modules.follow(f"{owner}.{node.attr.value}", self._file)
        if not isinstance(node, cst.Name):
            return ""
        if assignments := self._assignments(node):
            return self._agreed(assignments, self._bound_by)
        return self._from_a_star(node.value)

    def _agreed(self, values: list[Any], meaning: Callable[[Any], str | None]) -> str | None:
        """What a variable stands for, if all of its `values` stand for the same."""
        variable = frozenset(values)
        if variable not in self._variables:
            self._variables[variable] = None  # For a value that is made from the variable itself.
            if known := [each for each in map(meaning, values) if each is not None]:
                self._variables[variable] = known[0] if len(set(map(canonical, known))) == 1 else ""
        return self._variables[variable]

    def _from_a_star(self, name: str) -> str:
        stars = [
            self._modules.follow(s + name, self._file) for s in self._modules.stars(self._file)
        ]
        if f"{NPU_INIT}.{name}" in stars and (name == "tf" or "npu" in name.lower()):
            return f"{NPU_INIT}.{name}"
        return next(filter(is_library, reversed(stars)), "")

    def _assignments(self, node: cst.CSTNode | None) -> list[Any]:
        scope = self.scopes.get(node)
        return list(scope[node.value]) if isinstance(node, cst.Name) and scope else []

    def _bound_by(self, assignment: Any) -> str | None:
        if isinstance(assignment, metadata.ImportAssignment):
            assert isinstance(assignment.node, cst.Import | cst.ImportFrom)
            name = dict(bindings(assignment.node)).get(assignment.name, "")
            return name and self._modules.follow(name, self._file)
        return self._raw(self._value_of(assignment))

    def _value_of(self, assignment: Any) -> cst.BaseExpression | None:
        return self._assigned_to(assignment.node) if hasattr(assignment, "node") else None

    def _assigned_to(self, target: cst.CSTNode) -> cst.BaseExpression | None:
        parent = self.parents[target]
        statement = self.parents[parent] if isinstance(parent, cst.AssignTarget) else parent
        return statement.value if isinstance(statement, cst.Assign | cst.AnnAssign) else None
