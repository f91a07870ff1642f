"""Resolves the names in one file to the library names that they stand for."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import libcst as cst
from libcst import metadata

from npu_bridge.convert.modules import Modules, imports_in
from npu_bridge.convert.spellings import NPU_INIT, canonical, is_library


def _is_self_attribute(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Attribute) and getattr(node.value, "value", None) == "self"


def bindings(node: cst.CSTNode) -> list[tuple[str, str]]:
    """Return what `imports_in` gives for one import statement."""
    return list(imports_in(ast.parse(cst.Module([]).code_for_node(node))))


class Names:
    """Resolves the names of a file. Its methods take nodes of the original tree."""

    def __init__(self, wrapper: cst.MetadataWrapper, file: PurePath, modules: Modules) -> None:
        self._file, self._modules = file, modules
        self.scopes: Any = wrapper.resolve(metadata.ScopeProvider)
        self.parents = wrapper.resolve(metadata.ParentNodeProvider)
        self._all_scopes = {scope for scope in self.scopes.values() if scope is not None}
        self._variables: dict[frozenset[Any], str | None] = {}
        self._self_attributes: dict[str, list[cst.BaseExpression | None]] = defaultdict(list)
        for node in self.parents:
            if isinstance(node, cst.AssignTarget) and _is_self_attribute(node.target):
                attribute = cst.ensure_type(node.target, cst.Attribute)
                self._self_attributes[attribute.attr.value].append(self._assigned_to(attribute))

    def of(self, node: cst.CSTNode | None) -> str:
        """Return the canonical name, with ``()`` for a call's result, or "" if it is not known."""
        return canonical(self._dotted_name(node) or "")

    def value(self, node: cst.BaseExpression | None) -> cst.BaseExpression | None:
        """Return the value of a variable that is assigned once, or else `node` itself."""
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
        if self._modules.is_exported(self._file, target.value):
            return None
        accesses = {access for each in self._assignments(target) for access in each.references}
        return [self.parents[access.node] for access in accesses]

    def references(self) -> Iterator[tuple[cst.CSTNode, str]]:
        """Yield each whole dotted name that is read, with its canonical name."""
        for node in {access.node for scope in self._all_scopes for access in scope.accesses}:
            while isinstance(parent := self.parents.get(node), cst.Attribute):
                node = parent
            if name := self.of(node):
                yield node, name

    def bound_to(self, name: str, at_top: bool = False) -> set[str]:
        """Return all that `name` is bound to in the file, with "" for the script's own values."""
        scopes = {scope.globals if at_top else scope for scope in self._all_scopes}
        assignments = {each for scope in scopes for each in scope.assignments[name]}
        own = (each for each in assignments if isinstance(each, metadata.Assignment))
        return {canonical(self._bound_by(each) or "") for each in own}

    def _dotted_name(self, node: cst.CSTNode | None) -> str | None:
        """Return the name before `canonical`, or "" if it is unknown.

        None means no information: a circular assignment, or the None that follows a failed import.
        """
        if isinstance(node, cst.Name) and node.value == "None":
            return None
        if isinstance(node, cst.Call):
            called = self._dotted_name(node.func)
            return called and f"{called}()"
        if isinstance(node, cst.Attribute) and _is_self_attribute(node):
            return self._common_name(self._self_attributes[node.attr.value], self._dotted_name)
        if isinstance(node, cst.Attribute):
            owner = self._dotted_name(node.value)
            return owner and self._modules.follow(f"{owner}.{node.attr.value}", self._file)
        if not isinstance(node, cst.Name):
            return ""
        if assignments := self._assignments(node):
            return self._common_name(assignments, self._bound_by)
        return self._from_a_star(node.value)

    def _common_name(self, values: list[Any], meaning: Callable[[Any], str | None]) -> str | None:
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
            # A name that is not listed is the package of a plain ``import a.b``.
            name = dict(bindings(assignment.node)).get(assignment.name, assignment.name)
            return self._modules.follow(name, self._file)
        return self._dotted_name(self._value_of(assignment))

    def _value_of(self, assignment: Any) -> cst.BaseExpression | None:
        return self._assigned_to(assignment.node) if hasattr(assignment, "node") else None

    def _assigned_to(self, target: cst.CSTNode) -> cst.BaseExpression | None:
        parent = self.parents[target]
        statement = self.parents[parent] if isinstance(parent, cst.AssignTarget) else parent
        return statement.value if isinstance(statement, cst.Assign | cst.AnnAssign) else None
