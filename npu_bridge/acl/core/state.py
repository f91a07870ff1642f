"""What AscendCL keeps for the whole process."""

from __future__ import annotations

import enum
import threading
from typing import Any

from npu_bridge.acl.core.dumping import DumpRequest
from npu_bridge.acl.core.handles import Handles, R, Resource
from npu_bridge.acl.core.profiling import Profiling
from npu_bridge.acl.core.streams import AclContext
from npu_bridge.acl.core.subscribers import Subscriber
from npu_bridge.acl.memory.space import AddressSpace
from npu_bridge.acl.status import AclError, Status


class Phase(enum.Enum):
    NEW = enum.auto()
    READY = enum.auto()
    FINALIZED = enum.auto()


class _ThreadState(threading.local):
    context: AclContext | None = None
    #: The device whose default context a null context means.
    device_id: int | None = None


class AclState:
    def __init__(self) -> None:
        self.phase = Phase.NEW
        self.handles = Handles()
        self.memory = AddressSpace()
        self.default_contexts: dict[int, AclContext] = {}
        self.subscribers: dict[int, Subscriber] = {}
        self.started_threads: dict[int, threading.Thread] = {}
        self.thread = _ThreadState()
        self.profiling = Profiling()
        #: For the models that are loaded from now on.
        self.dump: DumpRequest | None = None
        self.can_set_dump = False
        #: The single operators that were used last, each as a loaded model.
        self.operators: dict[str, Any] = {}
        #: Set by `finalize`. Callbacks that have not started are then dropped.
        self.closing = False


#: Tests put a fresh one here, since `init` works once.
current = AclState()


def unfinalized() -> AclState:
    """Return the state, for a call that may come before `init`."""
    if current.phase is Phase.FINALIZED:
        raise AclError(Status.UNINITIALIZE, "Nothing is usable after acl.finalize().")
    return current


def initialized() -> AclState:
    if current.phase is Phase.NEW:
        raise AclError(Status.UNINITIALIZE, "Call acl.init() first.")
    return unfinalized()


def register(resource: Resource) -> int:
    """Give a handle to a resource that may be made before `init`."""
    return unfinalized().handles.add(resource)


def find(kind: type[R], handle: object) -> R:
    return unfinalized().handles.get(kind, handle)


def destroy(kind: type[R], handle: object) -> R:
    """Make a handle invalid, and return its resource."""
    current.handles.remove(resource := find(kind, handle))
    return resource
