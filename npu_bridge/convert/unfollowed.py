"""Finds where a file reaches TensorFlow in a way that only running it would show."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

import libcst as cst

from npu_bridge.convert.calls import SourceFile
from npu_bridge.convert.rules import RULES
from npu_bridge.convert.spellings import LIBRARIES, is_library
from npu_bridge.convert.targets import PortTarget

_IMPORTERS = {"__import__", "import_module", "importorskip", "LazyLoader"}
_IMPORT = re.compile(rf"\b(import|from)\s+({'|'.join(sorted(LIBRARIES))})\b")
_USUAL_NAMES = {"hvd", "tensorflow", "tf"}
_HOLDERS = (cst.Arg, cst.DictElement, cst.Element, cst.IfExp, cst.Param, cst.Return)
#: The ported calls that no other library is likely to have.
_PORTED = {
    last
    for last in (name.rpartition(".")[2] for name in RULES[PortTarget.NPU_INIT])
    if re.search("[Ss]ession|Estimator|RunConfig|LossScale|DistributedOptimizer", last)
}


def remedy(target: PortTarget) -> str:
    return f"Port what this leads to by hand, after: {target.value}"


def in_any_file(tree: ast.Module, loads_tensorflow: bool) -> Iterator[tuple[int, str]]:
    """The line and the message of each import at run time, and of each use without an import."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        function = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if function in _IMPORTERS and (not _texts(call) or any(map(is_library, _texts(call)))):
            yield call.lineno, "This import at run time may load TensorFlow, and is not followed."
        elif function == "exec" and any(map(_IMPORT.search, _texts(call))):
            yield call.lineno, "This code in a string loads TensorFlow, and is not followed."
        elif function in _PORTED and not loads_tensorflow:
            name = ast.unparse(call.func)
            if _USUAL_NAMES & {*name.split(".")}:
                yield call.lineno, f"{name} comes from no import statement, and is not followed."


def _texts(call: ast.Call) -> list[str]:
    constants = (node.value for node in ast.walk(call) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def in_ported_file(file: SourceFile) -> None:
    """List what the rules would port if it were called by a name that they can follow."""
    names, rules, by_hand = file.names, RULES[file.target], remedy(file.target)
    for node, name in file.references.items():
        if name not in rules or name.startswith("hvd.") or file.is_replaced(node):
            continue
        parent = names.parents[node]
        if isinstance(parent, _HOLDERS) and not _is_used_as_type(file, parent):
            file.report(
                node, f"{name} is passed on as a value, and its call is not followed.", by_hand
            )
    for call in (node for node in names.parents if isinstance(node, cst.Call)):
        function = call.func
        if isinstance(function, cst.Name) and function.value == "getattr" and call.args:
            if (owner := names.of(call.args[0].value)) and _may_be_ported(owner, call, rules):
                file.report(call, f"This looks a name up in {owner}, and is not followed.", by_hand)
        elif (
            isinstance(function, cst.Attribute)
            and function.attr.value in _PORTED
            and not names.of(function)
        ):
            message = f"It is not known whether this is TensorFlow's {function.attr.value}."
            file.report(call, message, by_hand)


def _is_used_as_type(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether `node` is in an ``isinstance`` call, a subscript or a class's bases."""
    while isinstance(node, cst.Arg | cst.Element | cst.Tuple):
        node = file.names.parents[node]
    if isinstance(node, cst.Call):
        return getattr(node.func, "value", None) in ("isinstance", "issubclass")
    return isinstance(node, cst.ClassDef | cst.Index)


def _may_be_ported(owner: str, call: cst.Call, rules: Collection[str]) -> bool:
    key = call.args[1].value if call.args[1:] else None
    if isinstance(key, cst.SimpleString):
        return f"{owner}.{key.raw_value}" in rules
    return any(name.rpartition(".")[0] == owner for name in rules)
