"""``npu-bridge run -n N``: starts the ranks of a job, and ends them together."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from npu_bridge.base.messages import must_be

MAX_RANKS = 256

# Kills the ranks when its input closes, which happens however the launcher ends.
_WATCHDOG = (
    'while read -r pid; do groups="$groups -$pid"; done; kill -s KILL -- $groups; rm -rf -- "$0"'
)
#: After one rank fails: seconds for the others to fail by themselves, and then to obey SIGTERM.
_GRACE, _TERM_GRACE = 2, 3
_LONGEST_LINE = 1 << 16
_BAD_USAGE = 2
_printing = threading.Lock()


def rank_environment(environment: Mapping[str, str], rank: int, size: int) -> dict[str, str]:
    own = dict.fromkeys(("RANK_ID", "DEVICE_ID", "DEVICE_INDEX", "ASCEND_DEVICE_ID"), str(rank))
    own["RANK_SIZE"] = str(size)
    defaults = {"PYTHONUNBUFFERED": "1"}
    if size > 8:
        defaults["NPU_BRIDGE_DEVICE_COUNT"] = str(size)
    inherited = {k: v for k, v in environment.items() if k not in ("CM_WORKER_SIZE", "POD_NAME")}
    # These variables are no longer defaults, and must not be recomputed.
    recorded = inherited.get("NPU_BRIDGE_DEFAULTS", "").split()
    own["NPU_BRIDGE_DEFAULTS"] = " ".join(e for e in recorded if e.partition("=")[0] not in own)
    return defaults | inherited | own


def share_of_cores(cores: list[int], rank: int, size: int) -> list[int]:
    if size >= len(cores):
        return [cores[rank % len(cores)]]
    return cores[rank * len(cores) // size : (rank + 1) * len(cores) // size]


def run_ranks(command: list[str], environment: Mapping[str, str], size: int) -> int:
    """Run `size` ranks of `command`. Return the exit code of the first that failed, or 0."""
    try:
        _require_devices(environment, size)
    except ValueError as error:
        print(f"npu-bridge run: {error}", file=sys.stderr)
        return _BAD_USAGE
    folder = tempfile.mkdtemp(prefix="npu-bridge-")
    watchdog = subprocess.Popen(
        ["sh", "-c", _WATCHDOG, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
    )
    ranks: list[subprocess.Popen[bytes]] = []
    relays: list[threading.Thread] = []
    try:
        for rank in range(size):
            variables = rank_environment(environment, rank, size)
            variables["NPU_BRIDGE_RENDEZVOUS"] = folder
            ranks.append(_start(command, variables, rank, size))
            print(ranks[-1].pid, file=watchdog.stdin, flush=True)
        relays = [
            relay for rank, process in enumerate(ranks) for relay in _start_relays(rank, process)
        ]
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda number, frame: _signal_all(ranks, number))
        culprit = _supervise(ranks, Path(folder))
    finally:
        watchdog.communicate()
        for relay in relays:
            relay.join(1)
    if culprit is None:
        return 0
    code = ranks[culprit].returncode
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    print(f"npu-bridge run: rank {culprit} failed first: it {how}.", file=sys.stderr)
    return 128 - code if code < 0 else code


def _require_devices(environment: Mapping[str, str], size: int) -> None:
    # Not at the top: a launch without ranks has no use for the runtime, which is slow to import.
    from npu_bridge.runtime.visibility import VISIBLE_VARIABLE, listed_devices

    if 0 < len(listed_devices(environment)) < size:
        rule = f"a list with a device for each of the {size} ranks"
        raise ValueError(must_be(VISIBLE_VARIABLE, rule, environment[VISIBLE_VARIABLE]))


def _start(
    command: list[str], variables: dict[str, str], rank: int, size: int
) -> subprocess.Popen[bytes]:
    cores = share_of_cores(sorted(os.sched_getaffinity(0)), rank, size)
    return subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=functools.partial(os.sched_setaffinity, 0, cores),  # No thread runs yet.
    )


def _supervise(ranks: list[subprocess.Popen[bytes]], folder: Path) -> int | None:
    """Wait for the ranks. Return the first that failed by itself, and not through another."""
    failed: list[int] = []
    gone: set[int] = set()

    def wait(seconds: float | None) -> None:
        """Wait for all ranks to end, for `seconds` or, if that is None, until one fails."""
        deadline = time.monotonic() + (seconds or 0)
        while True:
            codes = [process.poll() for process in ranks]
            for rank in {rank for rank, code in enumerate(codes) if code is not None} - gone:
                gone.add(rank)
                (folder / f"gone-{rank}.json").touch()  # Tells ranks that wait for it.
            failed.extend(rank for rank, code in enumerate(codes) if code and rank not in failed)
            is_over = time.monotonic() > deadline if seconds else bool(failed)
            if is_over or None not in codes:
                return
            time.sleep(0.02)

    wait(None)
    if not failed:
        return None
    wait(_GRACE)
    first_hand = [rank for rank in failed if not any(folder.rglob(f"follower-{rank}.json"))]
    culprit = (first_hand or failed)[0]
    _signal_all(ranks, signal.SIGTERM)
    wait(_TERM_GRACE)
    return culprit


def _signal_all(ranks: list[subprocess.Popen[bytes]], number: int) -> None:
    for process in ranks:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _start_relays(rank: int, process: subprocess.Popen[bytes]) -> list[threading.Thread]:
    streams = ((process.stdout, sys.stdout), (process.stderr, sys.stderr))
    prefix = f"[rank {rank}] ".encode()
    relays = [threading.Thread(target=_relay, args=(*s, prefix), daemon=True) for s in streams]
    for relay in relays:
        relay.start()
    return relays


def _relay(source: IO[bytes], sink: Any, prefix: bytes) -> None:
    def write(lines: list[bytes]) -> None:
        with _printing, contextlib.suppress(BrokenPipeError):
            sink.buffer.write(b"".join(prefix + line for line in lines))
            sink.buffer.flush()

    rest = b""
    while chunk := os.read(source.fileno(), _LONGEST_LINE):
        rest += chunk
        end = max(rest.rfind(b"\n"), rest.rfind(b"\r", 0, -1)) + 1
        if not end and len(rest) > _LONGEST_LINE:
            rest, end = rest + b"\n", len(rest) + 1
        write(rest[:end].splitlines(keepends=True))
        rest = rest[end:]
    write([rest + b"\n"] if rest else [])
