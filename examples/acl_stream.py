"""Streams through AscendCL: one fills a buffer, another waits for it, and a callback reads it.

python examples/acl_stream.py
"""

import acl

SIZE = 16 * 1024**2
ACL_MEM_MALLOC_HUGE_FIRST = 0
ACL_MEMCPY_DEVICE_TO_HOST = 2
ACL_CALLBACK_BLOCK = 1


def check(ret):
    if ret != 0:
        raise RuntimeError(acl.get_recent_err_msg())


def value_of(result):
    value, ret = result
    check(ret)
    return value


def run_callbacks(arguments):
    check(acl.rt.set_context(arguments[0]))
    while True:  # stop_thread ends it.
        acl.rt.process_report(100)


def show(arguments):
    print("The callback sees", list(acl.util.ptr_to_bytes(arguments[0] + SIZE - 4, 4)))


def main():
    check(acl.init())
    check(acl.rt.set_device(0))
    filler, reader = (value_of(acl.rt.create_stream()) for _ in range(2))
    started, filled = (value_of(acl.rt.create_event()) for _ in range(2))
    on_device = value_of(acl.rt.malloc(SIZE, ACL_MEM_MALLOC_HUGE_FIRST))
    on_host = value_of(acl.rt.malloc_host(SIZE))
    thread = value_of(acl.util.start_thread(run_callbacks, [value_of(acl.rt.get_context())]))
    check(acl.rt.subscribe_report(thread, reader))

    check(acl.rt.record_event(started, filler))
    check(acl.rt.memset_async(on_device, SIZE, 7, SIZE, filler))
    check(acl.rt.record_event(filled, filler))

    check(acl.rt.stream_wait_event(reader, filled))  # Without this the two streams would race.
    check(acl.rt.memcpy_async(on_host, SIZE, on_device, SIZE, ACL_MEMCPY_DEVICE_TO_HOST, reader))
    check(acl.rt.launch_callback(show, [on_host], ACL_CALLBACK_BLOCK, reader))
    check(acl.rt.synchronize_stream(reader))
    print(f"Filling took {value_of(acl.rt.event_elapsed_time(started, filled)):.2f} ms")

    check(acl.rt.unsubscribe_report(thread, reader))
    check(acl.util.stop_thread(thread))
    check(acl.rt.free(on_device))
    check(acl.rt.free_host(on_host))
    for event in (started, filled):
        check(acl.rt.destroy_event(event))
    for stream in (filler, reader):
        check(acl.rt.destroy_stream(stream))
    check(acl.rt.reset_device(0))
    check(acl.finalize())


if __name__ == "__main__":
    main()
