"""``npu-bridge check`` as a function, for a project's own tests."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from npu_bridge.base.messages import must_be
from npu_bridge.check.command import supervisor
from npu_bridge.check.command.project_settings import ProjectSettings
from npu_bridge.check.report.findings import Report


def check_in_process(
    script: str | Path,
    arguments: Sequence[str] = (),
    steps: int | None = None,
    *,
    ranks: int | None = None,
    time_limit: float | None = None,
    unprotected: bool = False,
) -> Report:
    """Check `script`, and return the report.

    The script runs in a new process, so nothing that the caller has imported or run can change it.
    What is not given here comes from ``pyproject.toml``.

    Raises:
        UnprotectedError: This machine cannot guard the user's files, and `unprotected` is not set.
    """
    settings = ProjectSettings.of_project().given(steps=steps, ranks=ranks, time_limit=time_limit)
    if isinstance(arguments, str):
        raise TypeError(must_be("arguments", "a list of words", arguments))
    words = [os.fspath(script), *map(str, arguments)]
    return supervisor.check(words, settings, unprotected=unprotected)
