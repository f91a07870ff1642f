"""What a rule works with: one call, and the file around it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import libcst as cst
from libcst import metadata
from libcst.helpers import parse_template_expression

from npu_bridge.convert.modules import Modules
from npu_bridge.convert.names import Names
from npu_bridge.convert.report import NOT_PORTED, Item

_NOTHING = cst.SimpleWhitespace("")
_TIGHT = cst.AssignEqual(_NOTHING, _NOTHING)


class SourceFile:
    def __init__(self, wrapper: cst.MetadataWrapper, path: PurePath, modules: Modules) -> None:
        self.path, self.modules = path, modules
        self.names = Names(wrapper, path, modules)
        self.references = dict(self.names.references())
        self.uses_horovod = any(name.startswith("hvd.") for name in self.references.values())
        self.items: list[Item] = []
        #: The names that the new code needs, and what it calls each.
        self.needs: dict[str, str] = {}
        #: The nodes that the new code no longer has.
        self.replaced: set[cst.CSTNode] = set()
        self._positions = wrapper.resolve(metadata.PositionProvider)

    def need(self, name: str) -> str:
        """Import one of the adapter's names. It gets another if the script has its own."""
        if name not in self.needs:
            local = name
            while self.names.meanings(local) - {name, f"npu.{name}"}:
                local += "_"
            self.needs[name] = local
        return self.needs[name]

    def code(self, template: str, **parts: Any) -> cst.BaseExpression:
        """In `template`, ``{part}`` is one of `parts`, and ``$name`` a name to import."""
        text = re.sub(r"\$(\w+)", lambda match: self.need(match[1]), template)
        return parse_template_expression(text, **parts)

    def tell(self, node: cst.CSTNode, message: str, remedy: str, kind: str = NOT_PORTED) -> None:
        self.items.append(Item(str(self.path), self.line_of(node), kind, message, remedy))

    def line_of(self, node: cst.CSTNode) -> int:
        return int(self._positions[node].start.line)

    def is_replaced(self, node: cst.CSTNode | None) -> bool:
        while node is not None and node not in self.replaced:
            node = self.names.parents.get(node)
        return node is not None


class SourceCall:
    """Questions are about the call as read. Edits go to `node`, whose inner calls are ported."""

    def __init__(self, original: cst.Call, parameters: str, node: cst.Call | None = None) -> None:
        """`parameters` are those that can be given by position."""
        self.original, self.node = original, node or original
        self._parameters = parameters.split()

    @property
    def is_opaque(self) -> bool:
        """Whether ``*`` or ``**`` hides arguments."""
        return any(argument.star for argument in self.original.args)

    @property
    def keywords(self) -> list[str]:
        return self._keywords(self.original)

    def given(self, name: str) -> cst.BaseExpression | None:
        arguments = dict(zip(self.keywords, self.original.args, strict=True))
        return arguments[name].value if name in arguments else None

    def ported(self, name: str) -> cst.BaseExpression:
        return self.node.args[self._keywords(self.node).index(name)].value

    def set(self, name: str, value: cst.BaseExpression) -> None:
        arguments, keywords = list(self.node.args), self._keywords(self.node)
        if name in keywords:
            index = keywords.index(name)
            arguments[index] = arguments[index].with_changes(value=value)
        else:
            arguments = _with_last(arguments, cst.Arg(value, cst.Name(name), _TIGHT))
        self.node = self.node.with_changes(args=arguments)

    def name_arguments(self, first: int = 0) -> None:
        """For a new function that has them in another order."""
        named = [
            argument
            if argument.keyword or index < first
            else argument.with_changes(keyword=cst.Name(self._parameters[index]), equal=_TIGHT)
            for index, argument in enumerate(self.node.args)
        ]
        self.node = self.node.with_changes(args=named)

    def keep_only(self, name: str) -> None:
        """As the one argument, by position."""
        argument = self.node.args[self._keywords(self.node).index(name)]
        changes: dict[str, Any] = {"keyword": None, "equal": cst.MaybeSentinel.DEFAULT}
        if _ends_in_line(argument):
            changes["comma"] = cst.MaybeSentinel.DEFAULT
        self.node = self.node.with_changes(args=[argument.with_changes(**changes)])

    def to(self, function: cst.BaseExpression) -> cst.Call:
        return self.node.with_changes(func=function)

    def _keywords(self, call: cst.Call) -> list[str]:
        by_position = [*self._parameters, *[""] * len(call.args)]
        return [
            argument.keyword.value if argument.keyword else "" if argument.star else name
            for argument, name in zip(call.args, by_position, strict=False)
        ]


#: Gives what takes the place of a call, or None to leave it.
Rule = Callable[[SourceFile, cst.Call, cst.Call], cst.BaseExpression | None]


def _ends_in_line(argument: cst.Arg) -> bool:
    after = getattr(argument.comma, "whitespace_after", None)
    return not isinstance(after, cst.ParenthesizedWhitespace)


def _with_last(arguments: list[cst.Arg], new: cst.Arg) -> list[cst.Arg]:
    """On a line of its own, if the others have theirs."""
    if not arguments:
        return [new]
    *others, last = arguments
    if others and not _ends_in_line(others[-1]):
        between: Any = cst.ensure_type(others[-1].comma, cst.Comma).whitespace_after
        end: Any = getattr(last.comma, "whitespace_after", last.whitespace_after_arg)
        has_break = isinstance(end, cst.ParenthesizedWhitespace)
        # A comment stays with the argument that it is about.
        line_end = end.first_line if has_break else cst.TrailingWhitespace()
        comma = cst.Comma(
            whitespace_after=between.with_changes(first_line=line_end, empty_lines=())
        )
        end = end.with_changes(first_line=cst.TrailingWhitespace()) if has_break else end
        if isinstance(last.comma, cst.Comma):
            new = new.with_changes(comma=last.comma.with_changes(whitespace_after=end))
        else:
            new = new.with_changes(whitespace_after_arg=end)
    else:
        comma = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
        new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    return [*others, last.with_changes(comma=comma, whitespace_after_arg=_NOTHING), new]
