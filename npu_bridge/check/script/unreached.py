"""Reads from a script's source what it would have gone on to do, had it not been ended."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import NOTE, WARNING, Finding
from npu_bridge.graph.source_lines import SourceLine

_MOST_SHOWN = 4
_MODEL_WORK = re.compile(
    r"(?i)\brun\b|eval|predict|infer|test|valid|save|export|freez|convert|write_graph|\bfit|train"
)
_TRIVIAL = re.compile(
    r"(^|\.)(print|len|str|int|float|round|range|format|close|flush|write|info|warning|debug|time"
    r"|append|join|exit|request_stop|close_session|shutdown_resource)$"
)


def after(stack: Sequence[SourceLine], lines_run: Collection[SourceLine]) -> Finding | None:
    """Report the calls that follow `stack`, except on `lines_run`, which have led to a step."""
    calls = [call for where in stack for call in _calls_left(where, lines_run)]
    work = [call for call in calls if _MODEL_WORK.search(call[1].rpartition(".")[2])]
    if not calls:
        return None
    shown = list(dict.fromkeys(f"{name}() at {where}" for where, name in work or calls))
    more = " and more" * (len(shown) > _MOST_SHOWN)
    return Finding(
        "not-reached",
        WARNING if work else NOTE,
        "The script was ended here. What follows, such as an evaluation or an export, is "
        f"unchecked: {', '.join(shown[:_MOST_SHOWN])}{more}.",
        "A hand-written loop cannot be cut short. Give it so few steps that it ends by itself, or "
        "raise --steps.",
        stack[0],
    )


def _calls_left(
    where: SourceLine, lines_run: Collection[SourceLine]
) -> Iterator[tuple[SourceLine, str]]:
    tree = locations.parsed(where.file)
    for statement, is_in_loop in _statements_left(tree.body if tree else [], where.line, False):
        for call in _calls_in(statement):
            name, lines = ast.unparse(call.func), range(call.lineno, (call.end_lineno or 0) + 1)
            has_run = any(SourceLine(where.file, line) in lines_run for line in lines)
            # The rest of a loop's body has mostly run in the rounds before.
            is_routine = is_in_loop and not _MODEL_WORK.search(name.rpartition(".")[2])
            if not (has_run or is_routine or _TRIVIAL.search(name)):
                yield SourceLine(where.file, call.lineno), name[-60:]


def _statements_left(
    block: list[ast.stmt], line: int, is_in_loop: bool
) -> list[tuple[ast.stmt, bool]]:
    """Return the innermost function's statements that may still run, and which are in a loop."""
    enclosing = next((s for s in block if s.lineno <= line <= (s.end_lineno or 0)), None)
    if enclosing is None:
        return []
    is_scope = isinstance(enclosing, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    blocks = [getattr(enclosing, name, []) for name in ("body", "orelse", "finalbody")]
    blocks += [handler.body for handler in getattr(enclosing, "handlers", ())]
    repeats = not is_scope and (is_in_loop or isinstance(enclosing, ast.For | ast.While))
    inner = [each for part in blocks for each in _statements_left(part, line, repeats)]
    if any(_is_function_around(node, line) for node in ast.walk(enclosing)):
        return inner
    if is_in_loop:  # Only a branch, or what follows an inner loop, may not have run yet.
        is_after_a_loop = any(isinstance(node, ast.For | ast.While) for node in ast.walk(enclosing))
        others = (s for s in block if s is not enclosing)
        new = (s for s in others if isinstance(s, ast.If) or (is_after_a_loop and s.lineno > line))
        return [*inner, *((statement, True) for statement in new)]
    return [*inner, *((statement, False) for statement in block[block.index(enclosing) + 1 :])]


def _is_function_around(node: ast.AST, line: int) -> bool:
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    return is_function and node.lineno <= line <= node.end_lineno  # type: ignore[attr-defined]


def _calls_in(node: ast.AST) -> Iterator[ast.Call]:
    if isinstance(node, ast.Call):
        yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _calls_in(child)
