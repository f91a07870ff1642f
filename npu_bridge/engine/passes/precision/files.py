"""The files that adjust a precision mode: ``modify_mixlist`` and ``customize_dtypes``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base import diagnostics
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.graph import card_ops, facts
from npu_bridge.graph.card_ops import BLACK, GREY, WHITE, CardOp
from npu_bridge.options.files import read_json, read_text

_TYPES = {"float16": tf.float16, "bfloat16": tf.bfloat16, "float32": None, "float": None}
_OTHER_TYPE = re.compile(r"u?int(4|8|16|32|64)|bool|float64|double")
_TYPES_LINE = re.compile(
    r"(?P<by_type>OpType::)?(?P<op>[^:]+)::?InputDtype:(?P<inputs>[^:]*?),?OutputDtype:(?P<outputs>[^:]*)",
    re.IGNORECASE,
)
_LINE_FORM = "OpType::MatMulV2:InputDtype:float16,float16,OutputDtype:float32"


def read_mixlist(path: str, table: Mapping[str, CardOp] = card_ops.TABLE) -> dict[str, str]:
    """Read a ``modify_mixlist``, and give the new list of each op family that it moves."""
    what = f"modify_mixlist {show(path)}"
    edits: dict[tuple[str, str], list[str]] = {}
    for colour, section in _sections(read_json(path, "modify_mixlist"), what, WHITE, GREY, BLACK):
        for action, names in _sections(section, f"{colour} in {what}", "to-add", "to-remove"):
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise ValueError(must_be(f"{colour}.{action} in {what}", "a list of names", names))
            found = (op for name in names if name.strip() for op in _families(name, what))
            edits.setdefault((colour, action), []).extend(found)

    moves: dict[str, str] = {}
    for colour, then in ((WHITE, GREY), (BLACK, GREY), (GREY, BLACK)):
        removed = edits.get((colour, "to-remove"), ())
        moves |= {op: then for op in removed if op in table and table[op].colour == colour}
    for colour in (GREY, WHITE, BLACK):  # An op that is added twice takes the safer list.
        moves |= dict.fromkeys(edits.get((colour, "to-add"), ()), colour)
    for op, colour in moves.items():
        if colour != GREY:
            require_type(table, op, "float32" if colour == BLACK else "float16", what)
    return moves


def _warn(message: str) -> None:
    diagnostics.warn(Kind.OPTION, message, "Correct the file.")


def _sections(content: Any, what: str, *known: str) -> list[tuple[str, Any]]:
    if not isinstance(content, dict):
        raise ValueError(must_be(what, f"a JSON object with any of {', '.join(known)}", content))
    sections = []
    for key, value in content.items():
        name = key.strip().lower().replace("_", "-").replace("grey", "gray")
        if name not in known:
            _warn(f"{what} has an unknown key {show(key)}.{suggestion(key, known)}")
        elif value is not None:
            sections.append((name, value))
    return sections


def _families(name: str, what: str) -> list[str]:
    if found := card_ops.families_named(name):
        return found
    word, named = name.strip().lower(), f"{what} names the op {show(name)}"
    if word in map(str.lower, card_ops.CARD_ONLY):  # The file is right, so check has no finding.
        log.warn_once(f"{named}, which only a card's compiler makes. It has no effect here.")
    elif facts.family(word) in (facts.family(op).lower() for op in dir(tf.raw_ops)):
        _warn(f"{named}, which is not in the card's op table, and so always keeps its type.")
    else:
        known = [*card_ops.TABLE, *(n for row in card_ops.TABLE.values() for n in row.names)]
        hint = suggestion(name, [*known, *card_ops.CARD_ONLY])
        _warn(f"{named}, which is unknown here and is ignored.{hint}")
    return []


def require_type(table: Mapping[str, CardOp], op: str, dtype: str, what: str) -> bool:
    """Whether the card has the family `op` in `dtype`. If not, this warns."""
    row = table.get(op)
    if row.has(dtype) if row else dtype == "float32":
        return True
    _warn(f"{what} asks for {op} in {dtype}, which that op lacks on the card.")
    return False


class ForcedTypes(NamedTuple):
    """The types of an op's floating-point inputs and outputs, in order. None is float32."""

    inputs: tuple[tf.DType | None, ...]
    outputs: tuple[tf.DType | None, ...]


class CustomTypes(NamedTuple):
    by_family: dict[str, ForcedTypes]
    by_node: dict[str, ForcedTypes]


def read_custom_types(path: str) -> CustomTypes:
    custom_types = CustomTypes({}, {})
    given: dict[tuple[bool, str], ForcedTypes] = {}
    for number, line in enumerate(read_text(path, "customize_dtypes").splitlines(), 1):
        where = f"customize_dtypes {show(path)}, line {number},"
        text = "".join(re.split(r"#|(?:^|\s)//", line, maxsplit=1)[0].split())
        if not text:
            continue
        match = _TYPES_LINE.fullmatch(text)
        if match is None:
            raise ValueError(must_be(where, f"of the form {_LINE_FORM}", line.strip()))
        forced_types = ForcedTypes(_types(match["inputs"], where), _types(match["outputs"], where))
        op, by_type = match["op"], bool(match["by_type"])
        if given.setdefault((by_type, op.lower() if by_type else op), forced_types) != forced_types:
            raise ValueError(f"{where} gives {show(op)} other types than an earlier line does.")
        if not by_type:
            custom_types.by_node[op] = forced_types
        for family in _families(op, where) if by_type else ():
            if custom_types.by_family.get(family, forced_types) != forced_types:
                _warn(f"{where} replaces an earlier line, since both name TensorFlow's {family}.")
            custom_types.by_family[family] = forced_types
    return custom_types


def _types(text: str, where: str) -> tuple[tf.DType | None, ...]:
    names = [name for name in text.lower().split(",") if name and not _OTHER_TYPE.fullmatch(name)]
    for name in names:
        if name not in _TYPES:
            raise ValueError(
                f"{where} has the unknown type {show(name)}.{suggestion(name, _TYPES)}"
            )
    return tuple(_TYPES[name] for name in names)
