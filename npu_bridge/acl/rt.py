"""Devices, contexts, streams, events, callbacks and memory."""

# ruff: noqa: F401
# mypy: implicit-reexport
from npu_bridge.acl.core.devices import (
    create_context,
    create_stream,
    destroy_context,
    destroy_stream,
    get_context,
    get_device,
    get_device_count,
    get_run_mode,
    reset_device,
    set_context,
    set_device,
    synchronize_device,
    synchronize_stream,
    synchronize_stream_with_timeout,
)
from npu_bridge.acl.core.events import (
    create_event,
    destroy_event,
    event_elapsed_time,
    query_event,
    query_event_status,
    record_event,
    reset_event,
    stream_wait_event,
    synchronize_event,
)
from npu_bridge.acl.core.reports import (
    launch_callback,
    process_report,
    subscribe_report,
    unsubscribe_report,
)
from npu_bridge.acl.memory.calls import (
    free,
    free_host,
    get_mem_info,
    malloc,
    malloc_host,
    memcpy,
    memcpy_async,
    memset,
    memset_async,
)
