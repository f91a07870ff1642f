"""Finds the checkpoint to warm-start from, when the script names none."""

from __future__ import annotations

import os

from npu_bridge.base import diagnostics, environment
from npu_bridge.base.diagnostics import Kind
from npu_bridge.base.messages import show
from npu_bridge.options.files import read_json


@diagnostics.checking_options()
def warm_start_source(job_start_file: str | os.PathLike[str] | None) -> str | None:
    """The job's checkpoint folder, else ``RESTORE_FROM``, else None."""
    folder = _checkpoint_dir_in(job_start_file) if job_start_file else None
    return (
        folder
        or environment.variable("LOCAL_CHECKPOINT_DIR")
        or environment.variable("RESTORE_FROM")
        or None
    )


def _checkpoint_dir_in(path: str | os.PathLike[str]) -> str | None:
    if not os.path.exists(path):
        message = f"job_start_file {show(os.fspath(path))} does not exist, and is ignored."
        diagnostics.warn(Kind.MISSING_FILE, message, "Correct the path.", about="job_start_file")
        return None
    job = read_json(path, "job_start_file")
    if not isinstance(job, dict):
        raise ValueError(f"job_start_file {path} must hold a JSON object. Received: {show(job)}")
    folder = job.get("local_checkpoint_dir")
    if folder is not None and not isinstance(folder, str):
        raise ValueError(
            f"local_checkpoint_dir in job_start_file {path} must be text. Received: {show(folder)}"
        )
    return folder
