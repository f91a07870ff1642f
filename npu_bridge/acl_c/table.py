"""Reads interface.txt, whose first lines give its syntax."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

PATH = Path(__file__).with_name("interface.txt")
#: The target of a function that is written in C.
NATIVE = "native"

_PROTOTYPE = re.compile(r"(.*?) ?(\w+)\((.*)\)(?: = ([\w.]+))?")
_VARIABLE = re.compile(r"(?:(out|optional|unused) )?(.*?) ?(\w+|\.\.\.)((?:\[[\w:]*\])*)")


class Variable(NamedTuple):
    """A parameter, or a field of a struct."""

    role: str | None
    type: str
    name: str
    bounds: tuple[str, ...]


class Prototype(NamedTuple):
    result: str
    name: str
    parameters: list[Variable]
    #: None for a function that is not emulated.
    target: str | None


class Entry(NamedTuple):
    """One entry of the table. `kind` is its first word, or "function"."""

    header: str
    kind: str
    name: str
    body: str


@functools.cache
def entries() -> list[Entry]:
    text = re.sub(r"(?m)^#.*", "", PATH.read_text(encoding="utf-8"))
    found, header = [], ""
    for line in filter(None, re.sub(r"\n +", " ", text).splitlines()):
        kind, _, rest = line.partition(" ")
        if kind in ("constants:", "opaque:"):
            kind, name, body = kind[:-1], "", rest
        elif kind in ("header", "enum", "struct"):
            name, _, body = rest.partition(":")
        elif kind == "define":
            name, body = re.split(r"(?<!,) ", rest, maxsplit=1)
        elif kind == "typedef":
            _, body, name, _ = variable(rest)
        else:
            kind, body = (kind, rest) if kind == "callback" else ("function", line)
            name = re.split(r"[ *]", body.partition("(")[0])[-1]
        header = name if kind == "header" else header
        found.append(Entry(header, kind, name, body.strip()))
    return found


@functools.cache
def named(kind: str) -> dict[str, str]:
    """Return the bodies of the entries of one kind, by name."""
    return {entry.name: entry.body for entry in entries() if entry.kind == kind}


def prototype(text: str) -> Prototype:
    result, name, parameters, target = _groups(_PROTOTYPE, text)
    return Prototype(result, name, [variable(p) for p in parameters.split(", ") if p], target)


def variable(text: str) -> Variable:
    role, c_type, name, bounds = _groups(_VARIABLE, text.strip())
    return Variable(role, c_type, name, tuple(re.findall(r"\[(.*?)\]", bounds)))


def fields(body: str) -> list[Variable]:
    found = []
    for group in body.split(";"):
        first, *others = map(variable, group.split(","))
        found += [first, *(other._replace(type=first.type) for other in others)]
    return found


def numbered(body: str) -> dict[str, int]:
    """Return the members of an enum, or a row of constants, with their values."""
    values, value = {}, -1
    for member in body.split():
        name, _, given = member.partition("=")
        values[name] = value = int(given, 0) if given else value + 1
    return values


def failure_of(result: str) -> str:
    """Return the name of the constant, or the number, that a failed call of this type returns."""
    undefined = {"aclDataType": "ACL_DT_UNDEFINED", "aclFormat": "ACL_FORMAT_UNDEFINED"}
    return {"aclError": "ACL_ERROR_INTERNAL_ERROR", **undefined}.get(result, "0")


def _groups(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    if (match := pattern.fullmatch(text)) is None:
        raise ValueError(f"{PATH} has an entry that cannot be read: {text}")
    return match.groups()
