"""Stops a command at each system call that would change a file, and lets this process answer it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import struct
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from npu_bridge.check.sandbox import syscalls
from npu_bridge.check.sandbox.guard import libc
from npu_bridge.check.sandbox.syscalls import Effect, Syscall

T = TypeVar("T")
_Instruction = tuple[int, int, int, int]

_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER = 38, 1, 1 << 3
#: A signal does not restart a call that is being answered. From Linux 5.19.
WAIT_KILLABLE = 1 << 5
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _SKIP_WITH_ERRNO = 0x7FFF0000, 0x7FC00000, 0x50000
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("=QIIiIQ6q")
_CONTINUE = 1
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_AT_CWD, _AT_NOFOLLOW, _AT_FOLLOW = -100, 0x100, 0x400
_LONGEST_PATH = 4096


class InterceptedCall:
    """A system call whose process is blocked until this one answers it."""

    def __init__(self, listener: int, notification: bytes, table: Mapping[int, Syscall]) -> None:
        self._listener = listener
        self._id, self.pid, _, self._number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        _, self.effect, self._signature = table[self._number]
        self._arguments: list[int] = arguments
        self.open_flags = self._argument("O", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def paths(self) -> Iterator[tuple[str, bool]]:
        """Yield each path as this process can reach it, and whether its last link is followed."""
        exclusive = os.O_CREAT | os.O_EXCL
        is_refused = self.open_flags & os.O_NOFOLLOW or self.open_flags & exclusive == exclusive
        may_follow = not (is_refused or self._argument("A") & _AT_NOFOLLOW)
        must_follow = bool(self._argument("A") & _AT_FOLLOW)
        for match in re.finditer("d?[pl]|d", self._signature):
            descriptor = self._arguments[match.start()] if match[0][0] == "d" else _AT_CWD
            descriptor = ctypes.c_int(descriptor).value
            name = "" if match[0] == "d" else self._string(self._arguments[match.end() - 1])
            start = "cwd" if descriptor == _AT_CWD else f"fd/{descriptor}"
            path = f"/proc/{self.pid}/{'root' if name.startswith('/') else start}/{name}"
            # With a last slash, the kernel follows a link whatever the call.
            yield path, must_follow or path.endswith("/") or (may_follow and match[0][-1] == "p")
            must_follow = False  # Only for the source of linkat.

    def proceed(self) -> None:
        """Let the kernel carry out the call."""
        self._send(0, 0, _CONTINUE)

    def skip(self, error: int = 0) -> None:
        """Have the call do nothing, and set this ``errno``. With 0 it seems to succeed."""
        self._send(0, error, 0)

    def carry_out(self, paths: list[Path]) -> None:
        """Make the call in this process, on `paths` in place of its own, and pass on the result."""
        others = iter(paths)
        try:
            arguments: list[Any] = list(self._arguments)
            for index, letter in enumerate(self._signature):
                if letter in "pls":
                    is_path = letter != "s"
                    arguments[index] = next(others) if is_path else self._string(arguments[index])
            result = libc("syscall", self._number, *arguments)
            if self.effect is Effect.OPEN:
                result = self._hand_over(result)
        except OSError as error:
            self.skip(error.errno or errno.EIO)
        else:
            self._send(result, 0, 0)

    def _hand_over(self, descriptor: int) -> int:
        """Move a descriptor to the calling process, and return its number there."""
        try:
            flags = self.open_flags & os.O_CLOEXEC
            request = struct.pack("=Q4I", self._id, 0, descriptor, 0, flags)
            return fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request))
        finally:
            os.close(descriptor)

    def _argument(self, letter: str, default: int = 0) -> int:
        index = self._signature.find(letter)
        return default if index < 0 else self._arguments[index]

    def _string(self, address: int) -> str:
        if not address:
            return ""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.fsdecode(os.pread(memory.fileno(), _LONGEST_PATH, address).split(b"\0")[0])

    def _send(self, value: int, error: int, flags: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # The process has been killed.
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", self._id, value, -error, flags))


class Interceptor:
    """Passes `answer` each call with one of `effects`, in the processes that `run` starts.

    Calls that would change the machine's name, clock, swap or modules are skipped. A filter holds
    for one thread and its children, so `run` has a thread of its own.
    """

    def __init__(
        self, effects: Collection[Effect], answer: Callable[[InterceptedCall], None], flags: int = 0
    ) -> None:
        self._table = {
            number: call
            for call in syscalls.FILE_CALLS.values()
            if call.effect in effects and (number := syscalls.number(call.numbers))
        }
        skipped = dict.fromkeys(syscalls.MACHINE_CALLS.values(), 0)
        skipped[syscalls.IO_URING_SETUP] = errno.ENOSYS  # Its requests would pass the filter.
        program = _skipping(skipped) + _notifying(self._table)
        self._thread = ThreadPoolExecutor(1)
        listener = self.run(lambda: _install(program, _NEW_LISTENER | flags))
        threading.Thread(target=self._serve, args=(listener, answer), daemon=True).start()

    def run(self, function: Callable[[], T]) -> T:
        return self._thread.submit(function).result()

    def _serve(self, listener: int, answer: Callable[[InterceptedCall], None]) -> None:
        try:
            while True:
                notification = bytearray(_NOTIFICATION.size)
                with contextlib.suppress(FileNotFoundError, InterruptedError):
                    fcntl.ioctl(listener, _RECEIVE, notification)
                    call = InterceptedCall(listener, bytes(notification), self._table)
                    try:
                        answer(call)
                    except OSError as error:
                        call.skip(error.errno or errno.EIO)
        finally:
            os.close(listener)  # After a fault of ours, the calls fail and do not wait for ever.


def skip_calls(answers: Mapping[tuple[int, int], int]) -> None:
    """Have the system calls with these numbers do nothing in this thread, and set an ``errno``."""
    _install(_skipping(answers), 0)


def give_up_new_privileges() -> None:
    libc("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _skipping(answers: Mapping[tuple[int, int], int]) -> list[_Instruction]:
    program = []
    for numbers, answer in answers.items():
        program.append((_IF_EQUAL, 0, 1, syscalls.number(numbers) or 0))
        program.append((_RETURN, 0, 0, _SKIP_WITH_ERRNO | answer))
    return program


def _notifying(table: Mapping[int, Syscall]) -> list[_Instruction]:
    program = []
    for number, call in table.items():
        body = [(_RETURN, 0, 0, _NOTIFY)]
        if "O" in call.signature:  # Opening a file only to read it is not intercepted.
            flags = (_LOAD, 0, 0, 16 + 8 * call.signature.index("O"))
            body = [flags, (_IF_ANY_BIT, 0, 1, _WRITING), *body, (_RETURN, 0, 0, _ALLOW)]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return program


def _install(rules: list[_Instruction], flags: int) -> int:
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, syscalls.machine()),
        (_RETURN, 0, 0, _SKIP_WITH_ERRNO | errno.ENOSYS),  # A 32-bit program has other numbers.
        (_LOAD, 0, 0, 0),
        *rules,
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return libc("syscall", syscalls.number(syscalls.SECCOMP), _SET_FILTER, flags, header)
