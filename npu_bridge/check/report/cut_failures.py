"""Tells whether a script's failure may come from the check's having cut its loops short."""

from __future__ import annotations

import ast
import re
import statistics
import traceback
from typing import Any

from npu_bridge.check.report import locations
from npu_bridge.graph import facts
from npu_bridge.graph.source_lines import is_users
from npu_bridge.graph.traversal import reachable

_MISSING_FILE = re.compile("(?i)no such file|not a valid checkpoint|any matching files")
_FAILED_ASSERTION = re.compile(r"assertion failed|Condition .* did not hold|to be true\. Summ")
_TOO_FEW = re.compile(r"empty|zero-size|at least one|not enough values|Length of values")
_OUT_OF_RANGE = re.compile(r"index out of range|out.of.bounds|empty")
_FRAMEWORK = re.compile("tensorflow_estimator|tf_keras")
_CALLBACK = re.compile(r"end|(before|after)_(run|save)|on_\w+_(begin|end)")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


def may_need_more_steps(error: BaseException) -> bool:
    """Whether `error` is a missed target, or the lack of something that more steps would give."""
    if _MISSING_FILE.search(str(error)):
        return bool(re.search(r"[-_.]\d+\b", str(error)))
    if hasattr(error, "error_code") and _FAILED_ASSERTION.search(str(error)):
        return _depends_on_variables(getattr(error, "op", None))
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users(frame.filename)]
    is_in_framework = any(_FRAMEWORK.search(frame.filename) for frame in frames)
    # What fails while a model is built would fail after any number of steps.
    if not own or (is_in_framework and not any(_CALLBACK.fullmatch(f.name) for f in own)):
        return False
    if isinstance(error, AssertionError):
        return True
    tree, line = locations.parsed(own[-1].filename) or ast.Module([], []), own[-1].lineno
    return _follows_a_comparison(tree, line) or _lacks_results(error, tree, line)


def _depends_on_variables(assertion: Any) -> bool:
    """Whether training can change an assertion's verdict. One that is not at hand may change."""
    if not hasattr(assertion, "inputs"):
        return True
    graph = assertion.graph

    def sources(name: str) -> list[str]:
        op = graph.get_operation_by_name(name)
        return [source.name for source in (*(t.op for t in op.inputs), *op.control_inputs)]

    ops = map(graph.get_operation_by_name, reachable([assertion.name], sources))
    return graph.building_function or any(op.type in facts.VARIABLES for op in ops)


def _follows_a_comparison(tree: ast.Module, line: int | None) -> bool:
    """Whether `line` raises under a comparison, as in ``if accuracy < 0.9: raise``."""
    return any(
        isinstance(statement, ast.Raise) and statement.lineno == line
        for node in ast.walk(tree)
        if isinstance(node, ast.If) and any(isinstance(n, _ORDERINGS) for n in ast.walk(node.test))
        for statement in node.body
    )


def _lacks_results(error: BaseException, tree: ast.Module, line: int | None) -> bool:
    """Whether `line` fails as code does whose counts are 0, lists short or variables never set."""
    nodes = [node for node in ast.walk(tree) if getattr(node, "lineno", None) == line]
    match error:
        case ZeroDivisionError():
            divisions = [n for n in nodes if isinstance(n, ast.BinOp) and type(n.op) in _DIVISIONS]
            return not divisions or not all(isinstance(n.right, ast.Constant) for n in divisions)
        case UnboundLocalError() | statistics.StatisticsError():
            return True
        case NameError(name=name):
            return name in _set_in_branches(tree)
        case IndexError():
            return bool(_OUT_OF_RANGE.search(str(error)))
        case KeyError(args=[int()]):
            return True
        case ValueError() if _TOO_FEW.search(str(error)):
            return True
        case TypeError() | AttributeError() | ValueError() if "None" in str(error):
            used = {ast.unparse(n) for n in nodes if isinstance(n, ast.Name | ast.Attribute)}
            return not used.isdisjoint(_set_in_branches(tree))
    return False


def _set_in_branches(tree: ast.Module) -> set[str]:
    """Return the variables that are set under an ``if`` in a loop or a callback."""
    repeated = (
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.For | ast.While)
        or (isinstance(node, ast.FunctionDef) and _CALLBACK.fullmatch(node.name))
    )
    branches = (node for outer in repeated for node in ast.walk(outer) if isinstance(node, ast.If))
    return {
        ast.unparse(node)
        for branch in branches
        for node in ast.walk(branch)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
