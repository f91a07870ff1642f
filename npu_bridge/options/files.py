"""The one reader of the JSON and text files that users write."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from npu_bridge.base.messages import show

MAX_SIZE = 4 * 1024**2
MAX_DEPTH = 64

_TOKEN = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|//[^\n]*|[^\s"/,\[\]{}]+|\S')


def read_json(path: str | os.PathLike[str], what: str) -> Any:
    """Return the contents of a file, read by `read_text` and `parse_json`."""
    return parse_json(read_text(path, what), f"{what} {show(os.fspath(path))}")


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """Return the text of a UTF-8 or UTF-16 file.

    Every failure, a missing file included, is a `ValueError` that names `what` and the path.
    """
    name = f"{what} {show(os.fspath(path))}"
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SIZE + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{name} cannot be read: {cause}.") from error
    _check_size(len(data), name)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name} is not UTF-8 or UTF-16 text, at byte {error.start}. Save it as UTF-8."
        ) from None


def parse_json(text: str, what: str, *, strict: bool = False) -> Any:
    """Return the value of JSON text, or raise a `ValueError` with `what`, the line and column.

    Unless `strict`, a byte order mark, ``//`` comments and trailing commas are allowed.
    """
    _check_size(len(text), what)
    if not strict:
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    try:
        extras = _find_extras(text)
        return json.loads(text if strict else _blank_out(text, extras))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{what} is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno} (position {error.pos})."
        ) from None
    except ValueError as error:  # An integer of thousands of digits.
        raise ValueError(f"{what} is not valid JSON: {error}") from None


def _check_size(size: int, what: str) -> None:
    if size > MAX_SIZE:
        raise ValueError(f"{what} is larger than the limit of {MAX_SIZE // 1024**2} MiB.")


def _find_extras(text: str) -> list[tuple[int, int]]:
    """Return the spans of comments and trailing commas, and refuse deep nesting on the way."""
    spans = []
    depth = 0
    previous = ","
    comma_after_value = None
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.startswith("//"):
            spans.append(match.span())
            continue
        if token in ("[", "{"):
            depth += 1
            if depth > MAX_DEPTH:
                message = f"Nesting passes the limit of {MAX_DEPTH} levels"
                raise json.JSONDecodeError(message, text, match.start())
        elif token in ("]", "}"):
            depth -= 1
            if comma_after_value:
                spans.append(comma_after_value)
        follows_value = previous not in ("[", "{", ",")
        comma_after_value = match.span() if token == "," and follows_value else None
        previous = token
    return spans


def _blank_out(text: str, spans: list[tuple[int, int]]) -> str:
    """Put spaces over the spans, so that an error's position is still the user's."""
    pieces = []
    position = 0
    for start, end in sorted(spans):
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return "".join(pieces) + text[position:]
