"""Attributes that check what they are given."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from npu_bridge.base.messages import must_be, show, suggestion

T = TypeVar("T")
#: Takes a name and a value. Gives the value's normal form, or raises TypeError or ValueError.
Check = Callable[[str, Any], Any]


class Setting(Generic[T]):
    def __init__(self, default: T, check: Check) -> None:
        self._default = default
        self._check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self._default
        return copy.deepcopy(vars(instance).get(self._name, self._default))

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = self._check(self._name, value)


class StrictSettings:
    """Refuses a misspelt attribute, which would otherwise be stored and have no effect."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and name not in (known := self._names()):
            raise AttributeError(
                f"{type(self).__name__} has no setting {show(name)}.{suggestion(name, known)}"
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._names())
        return f"{type(self).__name__}({values})"

    def _names(self) -> list[str]:
        members = [item for owner in type(self).__mro__ for item in vars(owner).items()]
        return [name for name, member in members if isinstance(member, Setting | property)]

    def _set_given(self, **values: object) -> None:
        for name, value in values.items():
            if value is not None:
                setattr(self, name, value)


def list_of(check: Check) -> Check:
    def check_list(name: str, value: object) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise TypeError(must_be(name, "a list", value))
        return [check(f"Each item of {name}", item) for item in value]

    return check_list


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def milliseconds(name: str, value: object) -> float:
    rule = "a finite number of milliseconds >= 0"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(must_be(name, rule, value))
    if not 0 <= float(value) < math.inf:
        raise ValueError(must_be(name, rule, value))
    return float(value)
