"""The wording that errors about options share."""

from __future__ import annotations

import difflib
import functools
import inspect
import reprlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 200


def show(value: object) -> str:
    """Return the value's repr, shortened if it is long."""
    return _repr.repr(value)


def must_be(name: str, rule: str, value: object) -> str:
    return f"{name} must be {rule}. Received: {show(value)}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `` Did you mean 'x'?`` for the nearest known word, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word[:200].strip().lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def suggests_keywords(init: F) -> F:
    """Make an ``__init__`` answer a misspelt keyword with the nearest right one."""
    keywords = list(inspect.signature(init).parameters)[1:]

    @functools.wraps(init)
    def checked_init(self: object, /, *args: Any, **kwargs: Any) -> None:
        for keyword in kwargs:
            if keyword not in keywords:
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument {keyword!r}."
                    + suggestion(keyword, keywords)
                )
        init(self, *args, **kwargs)

    return cast(F, checked_init)
