"""Callbacks, which a stream hands to the thread that subscribed to it."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any

from npu_bridge import log
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import find_stream
from npu_bridge.acl.core.devices import timeout_seconds
from npu_bridge.acl.core.state import AclState
from npu_bridge.acl.core.streams import BlockingCallback, exiting
from npu_bridge.acl.core.subscribers import (
    Callback,
    StartedThread,
    Subscriber,
    current_thread,
    find_thread,
)
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
)
from npu_bridge.base.messages import show
from npu_bridge.runtime.locking import bookkeeping

#: How often a blocked stream looks whether its thread still lives.
_POLL_SECONDS = 0.05
STOP_SECONDS = 10.0

_blocker_numbers = itertools.count()


@returns_status
def subscribe_report(thread_id: int, stream: int) -> None:
    """Name the thread that runs the stream's callbacks, by its `threading.get_ident`."""
    with bookkeeping:
        found = find_stream(stream)
        thread_id = integer("thread_id", thread_id)
        if found.subscriber is not None:
            message = "The stream already has a thread. Call unsubscribe_report first."
            raise AclError(Status.RT_STREAM_SUBSCRIBE, message)
        found.subscriber = subscriber_of(state.current, thread_id)
        found.subscriber.streams.add(found)


@releases
def unsubscribe_report(thread_id: int, stream: int) -> None:
    """Detach the stream's thread. Callbacks that are already launched still go to it."""
    with bookkeeping:
        found = find_stream(stream)
        thread_id = integer("thread_id", thread_id)
        if found.subscriber is None:
            raise AclError(Status.RT_STREAM_SUBSCRIBE, "No thread is subscribed to the stream.")
        if found.subscriber.thread_id != thread_id:
            message = f"The stream's thread is {found.subscriber.thread_id}, not {thread_id}."
            raise AclError(Status.RT_THREAD_SUBSCRIBE, message)
        found.subscriber.streams.discard(found)
        found.subscriber = None


@returns_status
def launch_callback(fn: Callable[[Any], object], user_data: Any, block: int, stream: int) -> None:
    """Queue ``fn(user_data)``. With `block` 1, the stream's later work waits for it to return."""
    found = find_stream(stream)
    if not callable(fn):
        raise invalid("fn", "callable", fn)
    blocks = bool(integer("block", block, 0, 1))
    if (subscriber := found.subscriber) is None:
        message = "No thread is subscribed to the stream. Call subscribe_report first."
        raise AclError(Status.RT_STREAM_NO_CB_REG, message)
    callback = Callback(partial(fn, user_data))
    is_registered = threading.Event()
    try:
        launch = found.launch(
            partial(_deliver, state.current, subscriber, callback, is_registered, blocks)
        )
        if blocks:
            number = next(_blocker_numbers)
            blocker = BlockingCallback(
                subscriber.thread, found.queue, number, launch, callback.finished
            )
            with bookkeeping:
                found.blockers = found.blockers.plus(blocker)
    finally:
        is_registered.set()


@returns_status
def process_report(timeout: int) -> None:
    """Run one callback. Wait at most `timeout` milliseconds for it, or without a limit for -1."""
    thread = current_thread()
    subscriber = subscriber_of(state.current, threading.get_ident())
    if isinstance(thread, StartedThread) and thread.must_stop and subscriber.inbox.empty():
        raise SystemExit
    state.initialized()
    seconds = timeout_seconds(timeout)
    if not subscriber.streams:
        # Loops start before they are subscribed and ignore the status, so they must not spin.
        seconds = _POLL_SECONDS if seconds is None else min(seconds, _POLL_SECONDS)
    callback = None
    with contextlib.suppress(queue.Empty):
        callback = subscriber.inbox.get(timeout=seconds)
    if callback is not None and callback.finished.set_running_or_notify_cancel():
        _run(subscriber, callback)
    elif subscriber.streams:
        raise AclError(Status.RT_REPORT_TIMEOUT, f"No callback came within {timeout} ms.")
    else:
        raise AclError(Status.RT_THREAD_SUBSCRIBE, "This thread is subscribed to no stream.")


@returns_pair(int)
def start_thread(fn: Callable[[Any], object], user_data: Any) -> int:
    """Run ``fn(user_data)`` on a new thread, which does not keep the program from ending."""
    if not callable(fn):
        raise invalid("fn", "callable", fn)
    process = state.unfinalized()
    thread = StartedThread(partial(fn, user_data))
    try:
        thread.start()
    except RuntimeError as error:
        raise AclError(Status.RT_MEMORY_ALLOCATION, f"No thread can start: {error}.") from None
    assert thread.ident is not None
    process.started_threads[thread.ident] = thread
    return thread.ident


@releases
def stop_thread(thread_id: int) -> None:
    """Wait for a thread of `start_thread`, which ends at its next idle `process_report`."""
    process = state.current
    thread = process.started_threads.get(integer("thread_id", thread_id))
    if not isinstance(thread, StartedThread):
        raise invalid("thread_id", "that of a thread from start_thread, not yet stopped", thread_id)
    if thread is threading.current_thread():
        raise invalid("thread_id", "that of another thread", thread_id)
    thread.must_stop = True
    subscriber_of(process, thread_id).inbox.put(None)
    thread.may_end.set()
    thread.join(STOP_SECONDS)
    if thread.is_alive():
        message = f"The thread neither returned nor called process_report in {STOP_SECONDS} s."
        raise AclError(Status.RT_REPORT_TIMEOUT, message)
    with bookkeeping:
        if process.started_threads.get(thread_id) is thread:
            del process.started_threads[thread_id]


def subscriber_of(process: AclState, thread_id: int) -> Subscriber:
    with bookkeeping:
        subscriber = process.subscribers.get(thread_id)
        # The system gives the id of a thread that has ended to a new one.
        if subscriber is None or not subscriber.is_alive:
            thread = find_thread(thread_id)
            subscriber = process.subscribers[thread_id] = Subscriber(thread_id, thread)
        return subscriber


def _deliver(
    process: AclState,
    subscriber: Subscriber,
    callback: Callback,
    is_registered: threading.Event,
    blocks: bool,
) -> None:
    is_registered.wait()  # Else the callback could wait for its own stream before that is known.
    if subscriber.is_alive:
        subscriber.inbox.put(callback)
    while subscriber.is_alive:
        if not blocks or futures.wait([callback.finished], _POLL_SECONDS).done or exiting.is_set():
            return
        if process.closing and callback.finished.cancel():
            log.warn("acl.finalize dropped a callback that no process_report had run.")
            return
    if not callback.finished.done():
        message = f"A callback cannot run: its thread, {subscriber.thread_id}, is not running."
        raise AclError(Status.RT_THREAD_SUBSCRIBE, message)


def _run(subscriber: Subscriber, callback: Callback) -> None:
    was_in_callback, subscriber.in_callback = subscriber.in_callback, True
    try:
        callback.call()
    except Exception as error:
        log.warn(f"A callback failed.\n{traceback.format_exc().rstrip()}")
        raise AclError(Status.RT_MODEL_EXECUTE, f"The callback raised {show(error)}") from error
    finally:
        subscriber.in_callback = was_in_callback
        callback.finished.set_result(None)
