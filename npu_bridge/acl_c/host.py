"""Python's side of embed.c: the entry for all calls, and the ends of threads and the program."""

from __future__ import annotations

import atexit
import ctypes
import functools
import sys
import threading
import traceback
from collections.abc import Callable

from npu_bridge import log
from npu_bridge.acl.core import subscribers
from npu_bridge.acl.status import recent
from npu_bridge.acl_c import adapters, table
from npu_bridge.acl_c.forwarding import CFunction
from npu_bridge.base.messages import show

_APP_LOG = "void aclAppLog(int level, char *func, char *file, uint32_t line, char *text)"

_thread = threading.local()


class _Exit:
    """Makes running work end before TensorFlow's static destructors run."""

    #: Registers `_end_program` with C's atexit, once more.
    watch: Callable[[], None]
    module_count = 0

    def keep_first(self) -> None:
        if "tensorflow" in sys.modules and len(sys.modules) != self.module_count:
            self.module_count = len(sys.modules)
            self.watch()


_exit = _Exit()


def connect(dispatch_address: int, watch_exit_address: int) -> None:
    """Give the library the address of `_dispatch`."""
    # The program's HDF5, which Debian's OpenCV links, takes over the symbols of h5py's own, and
    # h5py's import then raises. TensorFlow loads without h5py, and no model here needs it.
    if hasattr(ctypes.CDLL(None), "H5open"):
        sys.modules.setdefault("h5py", None)  # type: ignore[arg-type]
    _exit.watch = ctypes.PYFUNCTYPE(None)(watch_exit_address)
    entry = ctypes.cast(_dispatch, ctypes.c_void_p)
    ctypes.c_void_p.from_address(dispatch_address).value = entry.value


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
def _dispatch(name: bytes, slots: int) -> None:
    try:
        _handler(name)(slots)
        _exit.keep_first()
    except BaseException as error:  # The slots still hold the result of a failure.
        recent.message = (
            f"{name.decode()} failed with 500000 (ACL_ERROR_INTERNAL_ERROR): {show(error)}"
        )
        log.warn(f"{recent.message}\n{traceback.format_exc().rstrip()}")


@functools.cache
def _handler(name: bytes) -> Callable[[int], object]:
    match name:
        case b"begin_thread":
            return lambda _: subscribers.add_native_thread(threading.get_ident())
        case b"end_thread":
            return lambda _: subscribers.end_native_thread(threading.get_ident())
        case b"end_program":
            return lambda _: _end_program()
        case b"recent_message":
            return _recent_message
        case b"app_log":
            return CFunction(table.prototype(_APP_LOG), adapters.app_log)
    return CFunction(table.prototype(table.named("function")[name.decode()]))


def _recent_message(slots: int) -> None:
    """Return a string that lives until the thread asks for a different one."""
    text = recent.message.encode(errors="backslashreplace")
    if getattr(_thread, "message", None) is None or _thread.message.value != text:
        _thread.message = ctypes.create_string_buffer(text)
    ctypes.c_void_p.from_address(slots).value = ctypes.addressof(_thread.message)


def _end_program() -> None:
    # There is no public way without finalizing Python. A second call does nothing.
    atexit._run_exitfuncs()  # noqa: SLF001
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
