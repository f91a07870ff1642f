"""The calls whose C form differs from the Python one by more than the table can say."""

from __future__ import annotations

import ctypes

from npu_bridge import acl
from npu_bridge.acl.core import subscribers
from npu_bridge.acl_c import values

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def app_log(level: int, func: str | None, file: str | None, line: int, text: str | None) -> int:
    return acl.app_log(level, text and f"{file}:{line} {func}: {text.rstrip()}")  # type: ignore[arg-type]


def subscribe_report(thread_id: int, stream: int) -> int:
    """Subscribe a thread of the program, which may have made no call yet."""
    subscribers.expect_thread(thread_id)
    return acl.rt.subscribe_report(thread_id, stream)


def launch_callback(fn: int, user_data: int, block: int, stream: int) -> int:
    call = _CALLBACK(fn) if fn else None
    return acl.rt.launch_callback(call, user_data, block, stream)  # type: ignore[arg-type]


def set_attr_list_list_int(attr: int, name: str, lengths: list[int], rows: list[int]) -> int:
    lists = [
        list(values.array_at("each of values", row, ctypes.c_int64, length))
        for row, length in zip(rows, lengths, strict=True)
    ]
    return acl.op.set_attr_list_list_int(attr, name, lists)
