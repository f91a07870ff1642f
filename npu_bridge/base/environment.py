"""The one place that reads and sets this process's environment variables."""

from __future__ import annotations

import os
from collections.abc import Mapping

#: What the vendor's launch scripts give a job.
DEFAULT_JOB_ID = "10086"


def variable(name: str, given: Mapping[str, str] | None = None) -> str:
    """Return a variable's stripped value, or "" if unset. It is read from `given`, if any."""
    return (os.environ if given is None else given).get(name, "").strip()


def snapshot() -> dict[str, str]:
    return dict(os.environ)


def export(**values: str) -> None:
    os.environ.update(values)


def replace_all(wanted: Mapping[str, str]) -> None:
    """Make the environment equal to `wanted`, and touch only the variables that differ."""
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    export(**{name: value for name, value in wanted.items() if os.environ.get(name) != value})
