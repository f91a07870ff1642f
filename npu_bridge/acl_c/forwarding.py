"""Turns a C call into one of `acl`, and its results back into C's."""

from __future__ import annotations

import ctypes
import operator
import os
import re
import struct
from collections.abc import Callable
from typing import Any

from npu_bridge import acl, log
from npu_bridge.acl.status import SUCCESS, AclError, Status, recent, record_failure
from npu_bridge.acl_c import adapters, sources, table, values
from npu_bridge.acl_c.table import Variable

_OUTPUTS = ("out", "optional")
_SLOT_BYTES = 8
# A call that failed inside a callback has its C name already.
_PYTHON_NAME = re.compile(r"^(?!acl)\w+(?= failed with )")

#: The strings that C has been given, by the handle that owns them, or 0 for the process.
_strings: dict[int, dict[str, ctypes.Array[ctypes.c_char]]] = {}


class CFunction:
    """A function of the table. It takes the address of the slots that embed.c describes."""

    def __init__(
        self, prototype: table.Prototype, target: Callable[..., Any] | None = None
    ) -> None:
        self._name, self._result = prototype.name, prototype.result
        self._target = target or _resolve(prototype.target)
        parameters = prototype.parameters if self._target else []
        self._names = [each.name for each in parameters]
        self._slots = struct.Struct("".join(map(_slot_format, parameters)))
        self._outputs = [each for each in parameters if each.role in _OUTPUTS]
        counts = {each.bounds[0] for each in parameters if each.bounds and not each.role}
        self._readers = [_reader(p) for p in parameters if not p.role and p.name not in counts]

    def __call__(self, slots: int) -> None:
        data = ctypes.string_at(slots + _SLOT_BYTES, self._slots.size)
        given = dict(zip(self._names, self._slots.unpack(data), strict=True))
        try:
            result = self._call(given)
        except (AclError, MemoryError) as error:
            result = record_failure(self._name, error)
            if self._result != "aclError" or self._target is None:
                log.warn_once(recent.message)
            if self._result != "aclError":
                return
        ctypes.c_int64.from_address(slots).value = result

    def _call(self, given: dict[str, Any]) -> int:
        if self._target is None:
            raise AclError(Status.FEATURE_UNSUPPORTED, "This function is not emulated.")
        # Checked first, so that a bad pointer leaves nothing allocated.
        places = [_place(each, given) for each in self._outputs]
        earlier = recent.message
        result = self._target(*[read(given) for read in self._readers])
        if has_failed := recent.message is not earlier:
            recent.message = _PYTHON_NAME.sub(self._name, recent.message)
        if self._result == "const char *":
            return _keep(_owner(given), result)
        if self._result not in ("aclError", "void"):
            return int(result)
        *found, status = result if isinstance(result, tuple) else (result,)
        if status == SUCCESS:
            for each, place, value in zip(self._outputs, places, found, strict=False):
                if place is not None:
                    values.store(place, value if each.bounds else [value])
            if "Destroy" in self._name:
                _strings.pop(_owner(given), None)
        elif has_failed and self._result == "void":
            log.warn(recent.message)
        return int(status)


def _resolve(target: str | None) -> Callable[..., Any] | None:
    if target is None:
        return None
    own = target.removeprefix("adapters.")
    call: Callable[..., Any] = operator.attrgetter(own)(acl if own == target else adapters)
    return call


def _slot_format(parameter: Variable) -> str:
    if sources.is_real(parameter):
        return "d"
    is_unsigned = parameter.bounds or values.c_type(parameter.type) in (
        ctypes.c_uint64,
        ctypes.c_char_p,
    )
    return "Q" if is_unsigned else "q"


def _reader(parameter: Variable) -> Callable[[dict[str, Any]], Any]:
    """Return what makes a Python argument from a call's slots."""
    _, kind, name, bounds = parameter
    if bounds:
        item = values.c_type(kind)
        return lambda given: values.to_python(
            values.array_at(name, given[name], item, given[bounds[0]])
        )
    if values.c_type(kind) is ctypes.c_char_p:
        return lambda given: values.string_at(given[name])
    if values.pointee(kind) in table.named("struct"):
        item = values.c_type(values.pointee(kind))
        return lambda given: values.to_python(values.array_at(name, given[name], item, 1)[0])
    return operator.itemgetter(name)


def _place(parameter: Variable, given: dict[str, Any]) -> Any:
    """Return the array that an output goes to, or None if the program does not want it."""
    role, kind, name, bounds = parameter
    if role == "optional" and not given[name]:
        return None
    item, count = (kind, given[bounds[0]]) if bounds else (values.pointee(kind), 1)
    return values.array_at(name, given[name], values.c_type(item), count, write=True)


def _owner(given: dict[str, Any]) -> int:
    return int(next(iter(given.values()), 0))


def _keep(owner: int, text: str) -> int:
    """Return the address of a copy of `text`, which lives until `owner` is destroyed."""
    owned = _strings.setdefault(owner if text else 0, {})
    return ctypes.addressof(owned.setdefault(text, ctypes.create_string_buffer(os.fsencode(text))))
