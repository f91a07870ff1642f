"""The kinds of value that an option can take."""

from __future__ import annotations

import abc
import math
import numbers
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from npu_bridge.base.messages import must_be, suggestion

_INT64_MAX = 2**63 - 1


class ValueRule(abc.ABC):
    """What an option accepts, and how it is stored in a ``parameter_map``."""

    field: str
    """The `AttrValue` field that holds it: ``b``, ``i`` or ``s``."""
    description: str
    """The words that complete "must be", in errors and in the docs."""

    @abc.abstractmethod
    def check(self, name: str, value: object) -> Any:
        """Return the value in its one normal form, or raise `TypeError` or `ValueError`."""

    def _refusal(self, name: str, value: object) -> str:
        return must_be(name, self.description, value)


class Flag(ValueRule):
    """A bool. Unless `exact`, an integer counts by its truth, as it does in a protobuf field."""

    field = "b"
    description = "True or False"

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact

    def check(self, name: str, value: object) -> bool:
        if isinstance(value, bool | np.bool_) or (is_integer(value) and not self.exact):
            return bool(value)
        raise TypeError(self._refusal(name, value))


class Integer(ValueRule):
    field = "i"

    def __init__(self, low: int = 0, high: int = _INT64_MAX) -> None:
        self.low, self.high = low, high
        self.description = (
            f"an integer >= {low}" if high == _INT64_MAX else f"an integer from {low} to {high}"
        )

    def check(self, name: str, value: Any) -> int:
        if not is_integer(value):
            raise TypeError(self._refusal(name, value))
        if value > _INT64_MAX:
            raise ValueError(must_be(name, f"{self.description} that fits in 64 bits", value))
        if not self.low <= value <= self.high:
            raise ValueError(self._refusal(name, value))
        return int(value)


class IntegerFlag(Integer):
    """0 or 1 in an integer field, for which scripts also pass a bool."""

    def __init__(self) -> None:
        super().__init__(0, 1)
        self.description = "0 or 1"

    def check(self, name: str, value: object) -> int:
        return super().check(name, int(value) if isinstance(value, bool) else value)


_FACTOR = r"([0-9]{1,19})(?:\*\*([0-9]{1,2}))?"


class ByteCount(Integer):
    """An integer that a ``parameter_map`` holds as text."""

    field = "s"

    def __init__(self) -> None:
        super().__init__(0)
        self.description = (
            "a number of bytes, as an integer, its digits or a product such as 2*1024**3"
        )

    def check(self, name: str, value: object) -> int:
        if isinstance(value, str | bytes):
            text = "".join(re.split(r"\s*(\*+)\s*", os.fsdecode(value).strip()))
            if not re.fullmatch(rf"{_FACTOR}(\*{_FACTOR}){{0,9}}", text):
                raise ValueError(self._refusal(name, value))
            value = math.prod(
                int(base) ** int(power or 1) for base, power in re.findall(_FACTOR, text)
            )
        return super().check(name, value)


class Text(ValueRule):
    """Text or bytes that `accepts` approves of. With `from_integer`, also an integer."""

    field = "s"

    def __init__(
        self,
        description: str = "text",
        accepts: Callable[[str], object] = lambda text: True,
        *,
        from_integer: bool = False,
    ) -> None:
        self.description = description
        self.accepts = accepts
        self.from_integer = from_integer

    def check(self, name: str, value: object) -> str:
        if self.from_integer and is_integer(value):
            value = str(value)
        if not isinstance(value, str | bytes):
            raise TypeError(self._refusal(name, value))
        text = os.fsdecode(value)
        if not self.accepts(text):
            raise ValueError(self._refusal(name, text))
        return text


class Choice(Text):
    def __init__(self, *choices: str) -> None:
        super().__init__(
            "one of " + ", ".join(map(repr, choices)),
            choices.__contains__,
            from_integer=choices[0].isdigit(),
        )
        self.choices = choices

    def _refusal(self, name: str, value: object) -> str:
        hint = suggestion(value, self.choices) if isinstance(value, str) else ""
        return super()._refusal(name, value) + (f".{hint}" if hint else "")


class Path(Text):
    def __init__(self, description: str = "a path") -> None:
        super().__init__(description, lambda text: "\0" not in text)

    def check(self, name: str, value: object) -> str:
        return super().check(name, os.fspath(value) if isinstance(value, os.PathLike) else value)


class InputFile(Path):
    """The path of a file that tunes the device. A missing file only gets a warning."""

    def __init__(self) -> None:
        super().__init__("the path of a file")


def is_integer(value: object) -> bool:
    """Whether it is an int or a NumPy integer, and not a bool."""
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
