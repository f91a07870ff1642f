"""Finds the line of the user's code that a finding is about."""

from __future__ import annotations

import ast
import os
import sys
import tokenize
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType, ModuleType

from npu_bridge.graph.source_lines import SourceLine, is_users


def callers(innermost: FrameType | None = None) -> list[SourceLine]:
    """Return the user's lines on the stack, innermost first."""
    stack = traceback.walk_stack(innermost or sys._getframe())  # noqa: SLF001
    frames = ((frame.f_code.co_filename, line) for frame, line in stack)
    return [SourceLine(os.path.abspath(file), line) for file, line in frames if is_users(file)]


def parsed(file: str, containing: str = "") -> ast.Module | None:
    """Parse `file`. Return None if it cannot be read, or lacks the text `containing`."""
    try:
        with tokenize.open(file) as source:
            text = source.read()
        return ast.parse(text) if containing in text else None
    except (OSError, SyntaxError, ValueError):
        return None


def current_line() -> SourceLine | None:
    return next(iter(callers()), None)


def line_naming(word: str | None, stack: Sequence[SourceLine] | None = None) -> SourceLine | None:
    """Return the line that has `word` as a key or a keyword, else the innermost line of `stack`."""
    stack = callers() if stack is None else stack
    if word:
        # Only plain modules: looking into a lazy one would load it.
        modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
        loaded = (vars(module).get("__file__") for module in modules)
        others = [file for file in loaded if isinstance(file, str) and is_users(file)]
        files = dict.fromkeys([*(line.file for line in stack), *map(os.path.abspath, others)])
        found = [(order, SourceLine(f, line)) for f in files for order, line in _mentions(f, word)]
        if found:
            return min(found, key=lambda mention: mention[0])[1]
    return next(iter(stack), None)


def _sets_option(target: ast.AST) -> bool:
    """Whether `target` looks like one of ``npu_device``'s options, and not like ``self.name``."""
    return "options" in ast.unparse(target).rpartition(".")[0]


def _mentions(file: str, word: str) -> Iterator[tuple[int, int]]:
    """Yield each mention's precedence and line. A bare string is last: it may define a flag."""
    nodes = ast.walk(tree) if (tree := parsed(file, word)) else ()
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        match node:
            case ast.Subscript(slice=ast.Constant(value=key)) if key == word:
                yield 0, node.lineno
            case ast.Attribute(attr=name, ctx=ast.Store()) if name == word and _sets_option(node):
                yield 0, node.lineno
            case ast.keyword(arg=keyword) if keyword == word:
                yield 1, node.lineno
            case ast.Constant(value=text) if text == word:
                yield 2, node.lineno
