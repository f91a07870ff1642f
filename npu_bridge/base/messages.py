"""Helpers that word error messages. None quotes more than a short piece of its input."""

from __future__ import annotations

import difflib
import functools
import inspect
import reprlib
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MAX_QUOTE = 400
_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 200


def brief(text: object) -> str:
    """Shorten long text, such as another library's error, by cutting out its middle."""
    whole, half = str(text), _MAX_QUOTE // 2
    return whole if len(whole) <= _MAX_QUOTE else f"{whole[:half]}...{whole[-half:]}"


def show(value: object) -> str:
    """Return the value's repr, shortened if it is long."""
    return brief(_repr.repr(value))


def must_be(name: str, rule: str, value: object) -> str:
    return f"{name} must be {rule}. Received: {show(value)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def paragraph(text: str) -> str:
    """Indent and wrap `text`, without breaking a name or a path."""
    wrapped = textwrap.fill(text, 98, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(wrapped, "  ")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `` Did you mean 'x'?`` for the nearest known word, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word[:200].strip().lower(), by_lower_case, n=1)
    return f" Did you mean {show(by_lower_case[nearest[0]])}?" if nearest else ""


def suggests_keywords(init: F) -> F:
    """Make an ``__init__`` answer a misspelt keyword with the nearest right one."""
    keywords = list(inspect.signature(init).parameters)[1:]

    @functools.wraps(init)
    def checked_init(self: object, /, *args: Any, **kwargs: Any) -> None:
        for keyword in kwargs:
            if keyword not in keywords:
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument {show(keyword)}."
                    + suggestion(keyword, keywords)
                )
        init(self, *args, **kwargs)

    return cast(F, checked_init)
