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
def writing_in(folder: str | os.PathLike[str], *, to_read: bool = False) -> Iterator[bool]:
    """As `lock_folder`, with the job's timeout, and an error that names the rank at fault."""
    limit = job_variables.execution_timeout()
    with ExitStack() as stack:
        try:
            is_locked = stack.enter_context(lock_folder(folder, shared=to_read, timeout=limit))
        except TimeoutError:
            rendezvous = job.current().rendezvous
            stuck = rendezvous.holding_up(ranks.members(ranks.WORLD)) if rendezvous else []
            raise CollectiveError(
                f"This process has waited {limit:g} s for "
                f"{name_ranks(stuck) if stuck else 'another'} to finish writing in "
                f"{show(os.fspath(folder))}. HCCL_EXEC_TIMEOUT sets the wait."
            ) from None
        yield is_locked


def ensure_folder(folder: str | bytes | os.PathLike[str]) -> Path:
    """The folder of a writer that would create it anyway. A URL is left alone."""
    text = os.fsdecode(folder)
    if "://" not in text:
        with suppress(OSError):
            os.makedirs(text, exist_ok=True)
    return Path(text)
