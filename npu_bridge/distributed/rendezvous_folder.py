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
        place = Path(given).absolute()
    else:
        job_id = environment.variable("JOB_ID") or environment.DEFAULT_JOB_ID
        chief = [environment.variable(f"CM_CHIEF_{part}") for part in ("IP", "PORT")]
        key = repr([job_id, job_variables.rank_size(), _rank_table(), chief])
        place = _private_folder() / f"job-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    place.mkdir(0o700, parents=True, exist_ok=True)
    return place


def hold(path: Path) -> bool:
    """Lock `path` until this process ends, unless another has. A forked child does not hold it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    if _is_locked(descriptor, fcntl.LOCK_EX):
        os.close(descriptor)
        return False
    return True


def is_held(path: Path) -> bool:
    """By another process. To ask of a file that this one holds would give it up."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return _is_locked(file.fileno(), fcntl.LOCK_SH)
    return False


def _is_locked(descriptor: int, kind: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:  # Some network file systems have no locks.
        return isinstance(error, BlockingIOError | PermissionError)
    return False


def _rank_table() -> tuple[str, str]:
    """Ranks in folders of their own may each have a copy, under one relative name."""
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
