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


def compile_operator(op_type: str, inputs: list[int], outputs: list[int], attr: int) -> int:
    """Build an operator, which stays in the cache for its runs."""
    handle, status = acl.op.create_handle(op_type, inputs, outputs, attr)
    return status or acl.op.destroy_handle(handle)


def batch_crop(
    channel: int, inputs: int, counts: list[int], outputs: int, crops: int, stream: int
) -> tuple[int, int]:
    areas = _areas("crops", crops, counts)
    return acl.media.dvpp_vpc_batch_crop_async(channel, inputs, counts, outputs, areas, stream)


def batch_crop_resize(
    channel: int, inputs: int, counts: list[int], outputs: int, crops: int, config: int, stream: int
) -> tuple[int, int]:
    areas = _areas("crops", crops, counts)
    return acl.media.dvpp_vpc_batch_crop_resize_async(
        channel, inputs, counts, outputs, areas, config, stream
    )


def batch_crop_and_paste(
    channel: int, inputs: int, counts: list[int], outputs: int, crops: int, pastes: int, stream: int
) -> tuple[int, int]:
    areas = _areas("crops", crops, counts), _areas("pastes", pastes, counts)
    return acl.media.dvpp_vpc_batch_crop_and_paste_async(
        channel, inputs, counts, outputs, *areas, stream
    )


def _areas(name: str, address: int, counts: list[int]) -> list[int]:
    return list(values.array_at(name, address, ctypes.c_size_t, sum(counts)))
