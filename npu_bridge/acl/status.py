"""Status codes, and how a refusal becomes one."""

from __future__ import annotations

import enum
import functools
import numbers
import operator
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from npu_bridge import log, runtime
from npu_bridge.base.messages import must_be

P = ParamSpec("P")
T = TypeVar("T")

SUCCESS = 0
MAX_SIZE = 2**64 - 1


class Status(enum.IntEnum):
    """The codes of failure. In C, each name starts with ``ACL_ERROR_``."""

    INVALID_PARAM = 100000
    UNINITIALIZE = 100001
    REPEAT_INITIALIZE = 100002
    INVALID_FILE = 100003
    PARSE_FILE = 100006
    INVALID_DUMP_CONFIG = 100009
    INVALID_MODEL_ID = 100011
    PARSE_MODEL = 100013
    MODEL_INPUT_NOT_MATCH = 100017
    MODEL_OUTPUT_NOT_MATCH = 100018
    MODEL_NOT_DYNAMIC = 100019
    OP_INPUT_NOT_MATCH = 100021
    OP_OUTPUT_NOT_MATCH = 100022
    OP_ATTR_NOT_MATCH = 100023
    OP_NOT_FOUND = 100024
    FORMAT_NOT_MATCH = 100027
    REPEAT_FINALIZE = 100037
    PROF_ALREADY_RUN = 100042
    PROF_NOT_RUN = 100043
    DUMP_ALREADY_RUN = 100044
    DUMP_NOT_RUN = 100045
    RT_PARAM_INVALID = 107000
    RT_INVALID_DEVICEID = 107001
    RT_CONTEXT_NULL = 107002
    RT_STREAM_CONTEXT = 107003
    RT_MODEL_CONTEXT = 107004
    RT_EVENT_TIMESTAMP_INVALID = 107006
    RT_EVENT_TIMESTAMP_REVERSAL = 107007
    RT_ADDR_UNALIGNED = 107008
    RT_STREAM_SUBSCRIBE = 107011
    RT_THREAD_SUBSCRIBE = 107012
    RT_STREAM_NO_CB_REG = 107015
    RT_INVALID_HANDLE = 107017
    GE_EXEC_MODEL_PATH_INVALID = 145002
    GE_EXEC_MODEL_DATA_SIZE_INVALID = 145006
    GE_AIPP_NOT_EXIST = 145015
    MEMORY_ADDRESS_UNALIGNED = 200003
    FEATURE_UNSUPPORTED = 200006
    RT_MEMORY_ALLOCATION = 207001
    RT_MEMORY_FREE = 207002
    RT_NO_STREAM_RESOURCE = 207008
    RT_MODEL_EXECUTE = 507011
    RT_REPORT_TIMEOUT = 507012
    RT_STREAM_SYNC_TIMEOUT = 507046


class AclError(ValueError):
    """A refused call. Only `acl.util`, whose calls have no status, lets it reach the user."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return self.args[1]


_RUNTIME_STATUSES = {
    runtime.EventTimeError: Status.RT_EVENT_TIMESTAMP_INVALID,
    runtime.InvalidDeviceError: Status.RT_INVALID_DEVICEID,
    runtime.InvalidHandleError: Status.RT_INVALID_HANDLE,
    runtime.OutOfMemoryError: Status.RT_MEMORY_ALLOCATION,
    runtime.StreamLimitError: Status.RT_NO_STREAM_RESOURCE,
    runtime.StreamWorkError: Status.RT_MODEL_EXECUTE,
    runtime.WaitTimeoutError: Status.RT_STREAM_SYNC_TIMEOUT,
    MemoryError: Status.RT_MEMORY_ALLOCATION,
}
_REFUSALS = (AclError, runtime.DeviceError, MemoryError)


class _Recent(threading.local):
    message = ""


recent = _Recent()


def get_recent_err_msg() -> str:
    """Return the cause of the calling thread's latest failure, or an empty string."""
    return recent.message


def invalid(name: str, rule: str, value: object) -> AclError:
    if isinstance(value, int) and value.bit_length() > 200:  # Python may refuse to print it.
        value = f"an integer of {value.bit_length()} bits"
    return AclError(Status.INVALID_PARAM, must_be(name, rule, value))


def integer(name: str, value: Any, low: int = 0, high: int = MAX_SIZE) -> int:
    """Return `value` as a plain int, if it is an integer within the bounds."""
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(name, "an integer", value) from None
    if not low <= number <= high:
        raise invalid(name, f"from {low} to {high}", number)
    return number


def real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not abs(cast(float, value)) <= sys.float_info.max:
        raise invalid(name, "a finite number", value)
    return float(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise invalid(name, "a string", value)
    return value


def each_of(name: str, values: object, check: Callable[[str, Any], T]) -> list[T]:
    if not isinstance(values, list | tuple):
        raise invalid(name, "a list", values)
    return [check(f"Each of {name}", value) for value in values]


def named(name: str, call: Callable[P, T]) -> Callable[P, T]:
    """Give a generated function the name that its errors show."""
    call.__name__ = call.__qualname__ = name
    return call


def returns_status(call: Callable[P, None]) -> Callable[P, int]:
    """Make a call return ``ret``."""
    return _with_status(call, lambda _: SUCCESS, lambda status: status)


def releases(call: Callable[P, None]) -> Callable[P, int]:
    """Make a call return ``ret``, and do nothing if a ``__del__`` makes it while Python exits.

    Other threads are frozen by then, so a wait for one would never end.
    """

    @functools.wraps(call)
    def unless_too_late(*args: P.args, **kwargs: P.kwargs) -> None:
        if not sys.is_finalizing():
            call(*args, **kwargs)

    return returns_status(unless_too_late)


def returns_pair(
    failed: Callable[[], T],
) -> Callable[[Callable[P, T]], Callable[P, tuple[T, int]]]:
    """Make a call return ``value, ret``. `failed` makes the value that goes with a failure."""
    return lambda call: _with_status(call, lambda value: (value, SUCCESS), lambda s: (failed(), s))


def returns_values(
    *failed: Any,
) -> Callable[[Callable[P, tuple[Any, ...]]], Callable[P, tuple[Any, ...]]]:
    """Make a call return its values and then ``ret``. `failed` are those of a failure."""
    return lambda call: _with_status(call, lambda found: (*found, SUCCESS), lambda s: (*failed, s))


def returns_value(failed: T) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a call without a status return `failed` on failure, as in C, and log a warning."""

    def warn(status: int) -> T:
        log.warn(recent.message)
        return failed

    return lambda call: _with_status(call, lambda value: value, warn)


def _with_status(
    call: Callable[P, Any], succeed: Callable[[Any], T], fail: Callable[[int], T]
) -> Callable[P, T]:
    @functools.wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            value = call(*args, **kwargs)
        except _REFUSALS as error:
            return fail(record_failure(call.__name__, error))
        return succeed(value)

    return wrapper


def record_failure(call_name: str, error: BaseException) -> int:
    """Keep the cause for `get_recent_err_msg`, and return its status."""
    if isinstance(error, runtime.StreamWorkError) and isinstance(error.__cause__, AclError):
        error = AclError(error.__cause__.status, f"Queued work failed. {error.__cause__}")
    if isinstance(error, AclError):
        status = error.status
    else:
        kinds = (code for kind, code in _RUNTIME_STATUSES.items() if isinstance(error, kind))
        status = next(kinds, Status.INVALID_PARAM)
    recent.message = f"{call_name} failed with {status.value} (ACL_ERROR_{status.name}): {error}"
    return status.value
