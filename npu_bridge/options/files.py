"""The one reader of the JSON and text files that users write."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyjson5

from npu_bridge.base.messages import show

MAX_SIZE = 4 * 1024**2
MAX_DEPTH = 64
#: In valid JSON5: a comment, or as group 1 a string, a bare word or a mark.
_TOKEN = re.compile(
    r"""//[^\n\u2028\u2029]*|/\*.*?\*/"""
    r"""|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s\ufeff/:,{}\[\]]+|[:,{}\[\]])""",
    re.DOTALL,
)
#: Keys such as ``_comment`` and ``//``, which serve as comments in plain JSON.
_COMMENT_KEY = re.compile(r"[\W_]*(comments?[\W_]*)?", re.IGNORECASE)


def read_json(path: str | os.PathLike[str], what: str, limit: int = MAX_SIZE) -> Any:
    """Return the contents of a file, read by `read_text` and `parse_json`."""
    return parse_json(read_text(path, what, limit), f"{what} {show(os.fspath(path))}", limit=limit)


def read_text(path: str | os.PathLike[str], what: str, limit: int = MAX_SIZE) -> str:
    """Return the text of a UTF-8 or UTF-16 file.

    Every failure, a missing file included, is a `ValueError` that names `what` and the path.
    """
    name = f"{what} {show(os.fspath(path))}"
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{name} cannot be read: {cause}.") from error
    _check_size(len(data), name, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name} is not UTF-8 or UTF-16 text, at byte {error.start}. Save it as UTF-8."
        ) from None


def parse_json(text: str, what: str, *, strict: bool = False, limit: int = MAX_SIZE) -> Any:
    """Return the value of JSON text, or raise a `ValueError` with `what`, the line and column.

    Unless `strict`, it is read as JSON5, which allows comments and trailing commas. A key that is
    repeated with another value is an error.
    """
    _check_size(len(text), what, limit)
    text = re.sub(r"\r\n?", "\n", text)
    try:
        value = pyjson5.decode(text, MAX_DEPTH)
        value = json.loads(text) if strict else value
    except pyjson5.Json5NestingTooDeep:
        raise ValueError(
            f"{what} is too deep. Nesting passes the limit of {MAX_DEPTH} levels."
        ) from None
    except pyjson5.Json5DecoderException as error:
        cause, position = _cause_and_position(str(error.message))
    except json.JSONDecodeError as error:
        cause, position = error.msg.removesuffix(" at"), error.pos
    else:
        _refuse_repeats(text, what)
        return value
    where = json.JSONDecodeError(cause, text, position)
    raise ValueError(
        f"{what} is not valid JSON: {cause} at line {where.lineno}, column {where.colno} "
        f"(position {position})."
    )


def with_lower_keys(content: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Return `content` with its keys stripped and in lower case. Conflicting keys are an error."""
    fields: dict[str, Any] = {}
    for key, value in content.items():
        name = key.strip().lower()
        if name in fields and fields[name] != value:
            raise ValueError(f"{what} gives the key {show(name)} two different values. Keep one.")
        fields[name] = value
    return fields


def _refuse_repeats(text: str, what: str) -> None:
    """Raise if an object gives one key two values. pyjson5 would silently keep the last."""
    seen: dict[tuple[int, str], tuple[int, slice]] = {}
    for owner, key, span in _members(text):
        (name,) = pyjson5.decode(f"{{{key[0]}: 0}}")
        earlier = seen.get((owner, name))
        seen[owner, name] = key.start(), span
        if earlier is None or _COMMENT_KEY.fullmatch(name):
            continue
        if pyjson5.decode(text[earlier[1]], MAX_DEPTH) != pyjson5.decode(text[span], MAX_DEPTH):
            first, second = (text.count("\n", 0, end) + 1 for end in (earlier[0], key.start()))
            raise ValueError(
                f"{what} gives the key {show(name)} two different values, at line {first} and at "
                f"line {second}. Merge them into one."
            )


def _members(text: str) -> Iterator[tuple[int, re.Match[str], slice]]:
    """Yield the object's offset, the key and the value's span for each member in valid JSON5."""
    starts: list[int] = []
    unfinished: dict[int, tuple[re.Match[str], int]] = {}
    tokens = (token for token in _TOKEN.finditer(text) if token[1])
    previous: Any = None
    for token in tokens:
        if token[0] in ("{", "["):
            starts.append(token.start())
        elif token[0] == ":":
            unfinished[starts[-1]] = previous, token.end()
        elif token[0] in (",", "}", "]"):
            owner = starts[-1] if token[0] == "," else starts.pop()
            if member := unfinished.pop(owner, None):
                yield owner, member[0], slice(member[1], previous.end())
        previous = token


def _cause_and_position(message: str) -> tuple[str, int]:
    """Parse a message of pyjson5, such as ``Expected b'colon' near 27, found U+0032``."""
    near = re.search(r"(?: starting)? near ([0-9]+)", message)
    cause = re.sub(r"b'(\w+)'", r"\1", message.replace(near[0], "") if near else message)
    cause = re.sub(r"U\+([0-9a-f]+)", lambda match: repr(chr(int(match[1], 16))), cause)
    return cause, max(int(near[1]) - 1, 0) if near else 0


def _check_size(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise ValueError(f"{what} is larger than the limit of {limit // 1024**2} MiB.")
