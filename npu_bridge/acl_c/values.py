"""Reads and writes the table's types in a C program's memory."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from typing import Any

from npu_bridge.acl.memory import pages
from npu_bridge.acl.status import invalid
from npu_bridge.acl_c import table

#: A wrong count must not make a list that fills the memory.
_MOST_ITEMS = 2**20


@functools.cache
def c_type(name: str) -> Any:
    """Return the ctypes type for a type of the table."""
    name = _bare(name)
    if name == "char*":
        return ctypes.c_char_p
    if name.endswith("*") or name in table.named("callback"):
        return ctypes.c_size_t  # Unlike c_void_p, it reads null as 0, as `acl` takes it.
    if name in table.named("typedef"):
        return c_type(table.named("typedef")[name])
    if name in table.named("enum"):
        return ctypes.c_int
    if name in table.named("struct"):
        return _struct(name)
    return getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t$", "", name))


def pointee(name: str) -> str:
    return _bare(name).removesuffix("*")


def string_at(address: int) -> str | None:
    return os.fsdecode(ctypes.string_at(address)) if address else None


def array_at(name: str, address: int, item: Any, count: int, *, write: bool = False) -> Any:
    """Return a view of the `count` items that the argument `name` points to."""
    if count < 0:
        raise invalid(f"The length of {name}", "at least 0", count)
    if count and not address:
        raise invalid(name, "a pointer that is not null", address)
    if not write and count > _MOST_ITEMS:
        raise invalid(f"The length of {name}", f"at most {_MOST_ITEMS}", count)
    size = count * ctypes.sizeof(item)
    if count and not pages.is_accessible(address, size, write=write):
        rule = f"a pointer to {size} bytes that the host can {'write' if write else 'read'}"
        raise invalid(name, rule, hex(address))
    return (item * count).from_address(address)


def to_python(value: Any) -> Any:
    """Copy what ctypes has read: an array to a list, a struct to a dict, and bytes to a string."""
    if isinstance(value, ctypes.Array):
        if value._type_ is ctypes.c_char:
            return os.fsdecode(value.value)
        return [to_python(item) for item in value]
    if isinstance(value, _Struct):
        return value.as_dict()
    return os.fsdecode(value) if isinstance(value, bytes) else value


def store(array: Any, items: Any) -> None:
    """Write the items to the start of an array."""
    if len(items) > len(array):
        raise invalid("The number of values", f"at most {len(array)} in C", len(items))
    for index, item in enumerate(items):
        if isinstance(item, dict):
            array[index].fill(item)
        elif isinstance(item, list | tuple):
            store(array[index], item)
        else:
            array[index] = item


class _Struct(ctypes.Structure):
    #: For each array, the field that says how many of its items are in use.
    counts: dict[str, str]

    def as_dict(self) -> dict[str, Any]:
        found = {name: to_python(getattr(self, name)) for name, *_ in self._fields_}
        for name, count in self.counts.items():
            if found[count] > len(found[name]):
                raise invalid(count, f"at most {len(found[name])}", found[count])
            del found[name][found[count] :]
        return found

    def fill(self, values: dict[str, Any]) -> None:
        ctypes.memset(ctypes.addressof(self), 0, ctypes.sizeof(self))
        for name, kind, *_ in self._fields_:
            value = values[name]
            if isinstance(value, str):
                setattr(self, name, os.fsencode(value)[: ctypes.sizeof(kind) - 1])
            elif isinstance(value, list):
                store(getattr(self, name), value)
            else:
                setattr(self, name, value if kind is ctypes.c_float else round(value))


def _struct(name: str) -> type[_Struct]:
    layout, counts = [], {}
    for field in table.fields(table.named("struct")[name]):
        kind = c_type(field.type)
        for bound in reversed(field.bounds):
            most, _, count = bound.partition(":")
            kind *= int(table.named("define").get(most, most))
            if count:
                counts[field.name] = count
        layout.append((field.name, kind))
    return type(name, (_Struct,), {"_fields_": layout, "counts": counts})


def _bare(name: str) -> str:
    return re.sub(r"\bconst\b| ", "", name)
