"""Finds the line of the user's code that a finding is about."""

from __future__ import annotations

import ast
import os
import sys
import tokenize
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType

from npu_bridge.graph.source_lines import SourceLine, is_users


def callers(innermost: FrameType | None = None) -> list[SourceLine]:
    stack = traceback.walk_stack(innermost or sys._getframe())  # noqa: SLF001
    frames = ((frame.f_code.co_filename, line) for frame, line in stack)
    return [SourceLine(os.path.abspath(file), line) for file, line in frames if is_users(file)]


def parsed(file: str, holding: str = "") -> ast.Module | None:
    """None if it cannot be read, or lacks the text `holding`."""
    try:
        with tokenize.open(file) as source:
            text = source.read()
        return ast.parse(text) if holding in text else None
    except (OSError, SyntaxError, ValueError):
        return None


def naming(word: str | None, stack: Sequence[SourceLine] | None = None) -> SourceLine | None:
    """The line that has `word` as a key or a keyword, else the innermost line of `stack`."""
    stack = callers() if stack is None else stack
    if word:
        loaded = (vars(m).get("__file__") for m in list(sys.modules.values()) if _is_module(m))
        others = [file for file in loaded if isinstance(file, str) and is_users(file)]
        files = dict.fromkeys([*(place.file for place in stack), *map(os.path.abspath, others)])
        found = [(rank, SourceLine(f, line)) for f in files for rank, line in _mentions(f, word)]
        if found:
            return min(found, key=lambda mention: mention[0])[1]
    return next(iter(stack), None)


def _is_module(module: object) -> bool:
    return type(module) is type(sys)  # Looking into a lazy one would load it.


def _mentions(file: str, word: str) -> Iterator[tuple[int, int]]:
    """The rank and line of each. A bare string ranks last: it may only define a flag."""
    nodes = ast.walk(tree) if (tree := parsed(file, word)) else ()
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        if isinstance(node, ast.Subscript) and _is_text(node.slice, word):
            yield 0, node.lineno
        elif isinstance(node, ast.keyword) and node.arg == word:
            yield 1, node.lineno
        elif isinstance(node, ast.Constant) and node.value == word:
            yield 2, node.lineno


def _is_text(node: ast.AST, word: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == word
