"""The attributes of an operator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.status import (
    each_of,
    integer,
    named,
    real,
    releases,
    returns_status,
    returns_value,
    text,
)


class Attributes(Resource):
    kind = "set of attributes"

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}


@returns_value(0)
def create_attr() -> int:
    return state.register(Attributes())


@releases
def destroy_attr(attr: int) -> None:
    state.destroy(Attributes, attr)


def _setter(kind: str, check: Callable[[str, Any], Any]) -> Callable[[int, str, Any], int]:
    def set_attr(attr: int, name: str, value: Any) -> None:
        state.find(Attributes, attr).values[text("name", name)] = check("value", value)

    return returns_status(named(f"set_attr_{kind}", set_attr))


def _flag(name: str, value: object) -> bool:
    return bool(integer(name, value))


def _list_of(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    # Programs pass arrays too.
    return lambda name, value: each_of(name, getattr(value, "tolist", lambda: value)(), check)


_int64 = functools.partial(integer, low=-(2**63), high=2**63 - 1)

set_attr_bool = _setter("bool", _flag)
set_attr_int = _setter("int", _int64)
set_attr_data_type = _setter("data_type", integer)
set_attr_float = _setter("float", real)
set_attr_string = _setter("string", text)
set_attr_list_bool = _setter("list_bool", _list_of(_flag))
set_attr_list_int = _setter("list_int", _list_of(_int64))
set_attr_list_float = _setter("list_float", _list_of(real))
set_attr_list_string = _setter("list_string", _list_of(text))
set_attr_list_list_int = _setter("list_list_int", _list_of(_list_of(_int64)))
