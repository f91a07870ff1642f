"""Ports the source of one file."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import libcst as cst

from npu_bridge.convert import advice, unfollowed
from npu_bridge.convert.calls import SourceCall, SourceFile
from npu_bridge.convert.imports import Imports, in_front_of
from npu_bridge.convert.modules import Modules
from npu_bridge.convert.report import Item
from npu_bridge.convert.rules import RULES, horovod
from npu_bridge.convert.spellings import is_library
from npu_bridge.convert.targets import PortTarget


def port(
    source: bytes, path: PurePath, modules: Modules, target: PortTarget, starts_device: bool
) -> tuple[bytes, list[Item]]:
    """Return the ported file, and what is left. `starts_device` adds TensorFlow 2's first call."""
    module = cst.parse_module(source)
    wrapper = cst.MetadataWrapper(module, unsafe_skip_copy=True)
    file = SourceFile(wrapper, path, modules, target)
    # What the calls need decides the imports, which come before them.
    module.visit(_Porter(file))
    advice.on_references(file)
    unfollowed.in_ported_file(file)
    if not (
        file.needed_imports or starts_device or any(map(is_library, modules.imported_by(path)))
    ):
        return source, file.items
    ported = module.visit(_Porter(file, Imports(file, module, starts_device)))
    return _patched(source, module.bytes, ported.bytes), file.items


def _patched(source: bytes, before: bytes, after: bytes) -> bytes:
    """Make in `source` the changes from `before` to `after`. libcst loses an odd blank line."""
    if before == source:
        return after
    old, saved, new = (text.splitlines(keepends=True) for text in (before, source, after))
    # For each line as libcst has it, the lines of the file, and last those that follow them all.
    originals = [[line] for line in old] + [[]]
    for tag, start, end, first, last in difflib.SequenceMatcher(None, old, saved).get_opcodes():
        if tag == "insert":
            originals[start][:0] = saved[first:last]
        elif tag != "equal":
            originals[start:end] = [saved[first:last]] + [[] for _ in range(start + 1, end)]
    lines: list[bytes] = []
    for tag, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += itertools.chain(*originals[start:end]) if tag == "equal" else new[first:last]
    return b"".join(lines + originals[-1])


class _Porter(cst.CSTTransformer):
    def __init__(self, file: SourceFile, imports: Imports | None = None) -> None:
        self._file, self._imports = file, imports
        self._insertions = imports.insertions() if imports else {}

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
        advice.on_call(self._file, original_node)
        file = self._file
        if template := file.wrappers.get(original_node):
            return file.code(template, call=updated_node)
        parameters, rule = RULES[file.target].get(file.names.of(original_node.func), ("", None))
        ported = rule and rule(file, SourceCall(original_node, parameters, updated_node))
        if ported is None:
            return updated_node
        return ported.with_changes(lpar=updated_node.lpar, rpar=updated_node.rpar)

    def leave_Attribute(
        self, original_node: cst.Attribute, updated_node: cst.Attribute
    ) -> cst.BaseExpression:
        if not horovod.is_compression(self._file.references.get(original_node, "")):
            return updated_node
        self._file.replaced.add(original_node)
        return cst.Name("None", updated_node.lpar, updated_node.rpar)

    def leave_IndentedBlock(self, original_node: Any, updated_node: Any) -> Any:
        body = self._statements(original_node.body, updated_node.body)
        return updated_node.with_changes(body=body)

    leave_Module = leave_IndentedBlock

    def _statements(self, originals: Sequence[Any], ported: Sequence[Any]) -> list[Any]:
        body: list[Any] = []
        removed, left_over = None, list[cst.EmptyLine]()
        for original, statement in zip(originals, ported, strict=True):
            statement = statement.with_changes(leading_lines=[*left_over, *statement.leading_lines])
            *new, statement = in_front_of(statement, self._insertions.get(original, ()))
            body += new
            if self._is_removed(original):
                comment = statement.trailing_whitespace.comment
                own = [cst.EmptyLine(comment=comment)] if comment else []
                removed, left_over = statement, [*statement.leading_lines, *own]
                continue
            body.append(
                self._in_own_graph(statement) if self._called_by(original) == "init" else statement
            )
            left_over = []
        if removed and (not body or any(line.comment for line in left_over)):
            body.append(cst.SimpleStatementLine([cst.Pass()], left_over))
        return body

    def _is_removed(self, statement: cst.CSTNode) -> bool:
        only = _only_part(statement)
        if isinstance(only, cst.Import | cst.ImportFrom):
            return self._imports is not None and self._imports.is_unused_horovod(only)
        if isinstance(only, cst.Assign) and self._is_ported_call(only.value):
            # Only ``tape = tape`` would be left of Horovod's wrapper.
            wrapped = [argument.value for argument in cst.ensure_type(only.value, cst.Call).args]
            is_tape = self._file.names.of(only.value) == "hvd.DistributedGradientTape()"
            return is_tape and only.targets[0].target.deep_equals(wrapped[0])
        is_eager = self._file.target is PortTarget.EAGER
        return self._called_by(statement) in (("init", "shutdown") if is_eager else ("shutdown",))

    def _is_ported_call(self, node: object) -> bool:
        return getattr(node, "func", None) in self._file.replaced

    def _called_by(self, statement: cst.CSTNode) -> str | None:
        """Return the name of the Horovod function, if `statement` is just a ported call of it."""
        call = getattr(_only_part(statement), "value", None)
        if isinstance(_only_part(statement), cst.Expr) and self._is_ported_call(call):
            return self._file.names.of(cst.ensure_type(call, cst.Call).func).rpartition(".")[2]
        return None

    def _in_own_graph(self, statement: cst.SimpleStatementLine) -> cst.With:
        """Run `statement` in a new graph. Extra ops in the script's graph would shift its seeds."""
        scope = cst.WithItem(self._file.code("$tf.Graph().as_default()"))
        block = cst.IndentedBlock([statement.with_changes(leading_lines=())])
        return cst.With([scope], block, leading_lines=statement.leading_lines)


def _only_part(statement: cst.CSTNode) -> cst.CSTNode | None:
    is_single = isinstance(statement, cst.SimpleStatementLine) and len(statement.body) == 1
    return statement.body[0] if is_single else None  # type: ignore[attr-defined]
