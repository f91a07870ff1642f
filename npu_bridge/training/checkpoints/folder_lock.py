"""Lets one writer at a time into a folder of checkpoints or exports."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npu_bridge.base.locks import lock_folder
from npu_bridge.base.messages import show
from npu_bridge.distributed import job, ranks
from npu_bridge.distributed.errors import CollectiveError, name_ranks
from npu_bridge.options import job_variables


@contextmanager
def locking(folder: str | os.PathLike[str], *, shared: bool = False) -> Iterator[bool]:
    """Hold the folder's lock, waiting at most the job's timeout. Gives False if it has no lock."""
    limit = job_variables.execution_timeout()
    with ExitStack() as stack:
        try:
            is_locked = stack.enter_context(lock_folder(folder, shared=shared, timeout=limit))
        except TimeoutError:
            rendezvous = job.current().rendezvous
            stuck = rendezvous.stalled(ranks.members(ranks.WORLD)) if rendezvous else []
            raise CollectiveError(
                f"This process has waited {limit:g} s for "
                f"{name_ranks(stuck) if stuck else 'another'} to finish writing in "
                f"{show(os.fspath(folder))}. HCCL_EXEC_TIMEOUT sets the wait."
            ) from None
        yield is_locked


def ensure_folder(folder: str | bytes | os.PathLike[str]) -> Path:
    """Create the folder if possible, so that it can be locked. A URL is left alone."""
    text = os.fsdecode(folder)
    if "://" not in text:
        with suppress(OSError):
            os.makedirs(text, exist_ok=True)
    return Path(text)
