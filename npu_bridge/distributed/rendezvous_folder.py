"""The folder in which the ranks of a job meet."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import stat
import tempfile
from pathlib import Path

from npu_bridge.base import environment
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.options import files, job_variables


def folder_of_job() -> Path:
    """The folder for all jobs of this id, size and rank table or chief."""
    if given := environment.variable("NPU_BRIDGE_RENDEZVOUS"):
        folder = Path(given).absolute()
    else:
        job_id = environment.variable("JOB_ID") or environment.DEFAULT_JOB_ID
        chief = [environment.variable(f"CM_CHIEF_{part}") for part in ("IP", "PORT")]
        key = repr([job_id, job_variables.rank_size(), _rank_table(), chief])
        folder = _private_folder() / f"job-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def hold(path: Path) -> None:
    """Create `path` and lock it until this process ends. A forked child does not hold the lock."""
    _try_lock(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)


def is_held(path: Path) -> bool:
    """Whether another process holds the lock. Never call it on our own: closing releases it."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def _try_lock(descriptor: int, kind: int) -> bool:
    """Take the lock. Returns False only if another process has it."""
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:  # Some network file systems have no locks.
        return not isinstance(error, BlockingIOError | PermissionError)
    return True


def _rank_table() -> tuple[str, str]:
    """The table's path and text. A relative path stays so: each rank may have its own copy."""
    path = environment.variable("RANK_TABLE_FILE")
    content = files.read_text(path, "RANK_TABLE_FILE") if os.path.isfile(path) else ""
    return os.path.realpath(path) if os.path.isabs(path) else os.path.normpath(path), content


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"npu_bridge-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise CollectiveError(
            f"The ranks meet in {folder}, which must be a folder that only you can open. Remove "
            "it, or set NPU_BRIDGE_RENDEZVOUS to another."
        )
    return folder
