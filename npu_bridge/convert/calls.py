"""The two objects that a rule works with: a call, and the file that holds it."""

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
from npu_bridge.convert.targets import PortTarget

_NOTHING = cst.SimpleWhitespace("")
_TIGHT = cst.AssignEqual(_NOTHING, _NOTHING)


class SourceFile:
    def __init__(
        self, wrapper: cst.MetadataWrapper, path: PurePath, modules: Modules, target: PortTarget
    ) -> None:
        self.path, self.modules, self.target = path, modules, target
        self.names = Names(wrapper, path, modules)
        self.references = dict(self.names.references())
        self.uses_horovod = any(name.startswith("hvd.") for name in self.references.values())
        self.items: list[Item] = []
        #: Maps each name that the new code must import to its local name.
        self.needed_imports: dict[str, str] = {}
        #: The nodes that the new code no longer has.
        self.replaced: set[cst.CSTNode] = set()
        #: For a call that is still to come, the template of the code that goes around it.
        self.wrappers: dict[cst.Call, str] = {}
        self._wrapper = wrapper

    def import_name(self, name: str) -> str:
        """Import one of the adapter's names. Returns it, or an alias if the name is in use."""
        if name not in self.needed_imports:
            # In TensorFlow 2, the script's own tf lacks what the new code needs of it.
            local = "tf_v1" if (name, self.target) == ("tf", PortTarget.COMPAT) else name
            while self.names.bound_to(local) - {name, f"npu.{name}"}:
                local += "_"
            self.needed_imports[name] = local
        return self.needed_imports[name]

    def code(self, template: str, **parts: Any) -> cst.BaseExpression:
        """Parse `template`, where ``{part}`` is one of `parts`, and ``$name`` gets imported."""
        text = re.sub(r"\$(\w+)", lambda match: self.import_name(match[1]), template)
        return parse_template_expression(text, **parts)

    def report(self, node: cst.CSTNode, message: str, remedy: str, kind: str = NOT_PORTED) -> None:
        self.items.append(Item(str(self.path), self.line_of(node), kind, message, remedy))

    def line_of(self, node: cst.CSTNode) -> int:
        # Most files never need this pass, whose result the wrapper keeps.
        return int(self._wrapper.resolve(metadata.PositionProvider)[node].start.line)

    def is_inside(self, node: cst.CSTNode | None, outer: cst.CSTNode) -> bool:
        while node is not None and node is not outer:
            node = self.names.parents.get(node)
        return node is not None

    def is_replaced(self, node: cst.CSTNode | None) -> bool:
        while node is not None and node not in self.replaced:
            node = self.names.parents.get(node)
        return node is not None


class SourceCall:
    """A call to port: `original` as it was read, and `node` with the edits so far."""

    def __init__(self, original: cst.Call, parameters: str, node: cst.Call | None = None) -> None:
        self.original, self.node = original, node or original
        #: Those that can be given by position.
        self.parameters = parameters.split()

    @property
    def has_star_args(self) -> bool:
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
        """Pass the arguments from `first` on by keyword, for a function with another order."""
        named = [
            argument
            if argument.keyword or index < first
            else argument.with_changes(keyword=cst.Name(self.parameters[index]), equal=_TIGHT)
            for index, argument in enumerate(self.node.args)
        ]
        self.node = self.node.with_changes(args=named)

    def keep_only(self, name: str) -> None:
        """Drop every argument but `name`, and pass that by position."""
        argument = self.node.args[self._keywords(self.node).index(name)]
        changes: dict[str, Any] = {"keyword": None, "equal": cst.MaybeSentinel.DEFAULT}
        if _ends_in_line(argument):
            changes["comma"] = cst.MaybeSentinel.DEFAULT
        self.node = self.node.with_changes(args=[argument.with_changes(**changes)])

    def with_function(self, function: cst.BaseExpression) -> cst.Call:
        return self.node.with_changes(func=function)

    def _keywords(self, call: cst.Call) -> list[str]:
        by_position = [*self.parameters, *[""] * len(call.args)]
        return [
            argument.keyword.value if argument.keyword else "" if argument.star else name
            for argument, name in zip(call.args, by_position, strict=False)
        ]


#: The parameters that a function takes by position, and what ports its call. That returns the
#: call's replacement, or None to leave it.
Rule = tuple[str, Callable[[SourceFile, SourceCall], cst.BaseExpression | None]]


def _ends_in_line(argument: cst.Arg) -> bool:
    after = getattr(argument.comma, "whitespace_after", None)
    return not isinstance(after, cst.ParenthesizedWhitespace)


def _with_last(arguments: list[cst.Arg], new: cst.Arg) -> list[cst.Arg]:
    """Append an argument, on a line of its own if the others have their own lines."""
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
