"""The integers that stand for contexts, streams, events, models and the rest."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import ClassVar, TypeVar

from npu_bridge.acl.status import AclError, Status, integer

# No number is used twice, so a stale handle never means a newer object.
_handle_numbers = itertools.count(0x7AC1_0000_0000, 16)


class Resource:
    """Something that a program knows by a number."""

    kind: ClassVar[str]
    unknown: ClassVar[Status] = Status.RT_INVALID_HANDLE
    numbers: ClassVar[Iterator[int]] = _handle_numbers
    handle = 0


R = TypeVar("R", bound=Resource)


class Handles:
    """The live resources by handle. It needs no lock: each method changes one entry of a dict."""

    def __init__(self) -> None:
        self._live: dict[int, Resource] = {}

    def add(self, resource: Resource) -> int:
        resource.handle = next(resource.numbers)
        self._live[resource.handle] = resource
        return resource.handle

    def get(self, kind: type[R], handle: object) -> R:
        number = integer(f"The {kind.kind}", 0 if handle is None else handle)
        found = self._live.get(number)
        if isinstance(found, kind):
            return found
        cause = f"It is the handle of a {found.kind}" if found else "It is destroyed, or never was"
        raise AclError(kind.unknown, f"{number} is no {kind.kind}. {cause}.")

    def remove(self, resource: Resource) -> None:
        """Remove a resource. Of two threads that remove the same one, the second is refused."""
        if not self.discard(resource):
            raise AclError(resource.unknown, f"The {resource.kind} is already destroyed.")

    def discard(self, resource: Resource) -> bool:
        return self._live.pop(resource.handle, None) is not None

    def of_kind(self, kind: type[R]) -> list[R]:
        return [resource for resource in self._live.copy().values() if isinstance(resource, kind)]
