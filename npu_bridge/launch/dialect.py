"""Decides whether a script is for TensorFlow 1 or for TensorFlow 2."""

from __future__ import annotations

from pathlib import Path

from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be
from npu_bridge.compat import sources
from npu_bridge.compat.sources import Signs

VARIABLE = sources.VARIABLE


def requested() -> int | None:
    """Return the dialect that the variable asks for, if it is set."""
    value = variable(VARIABLE)
    if value not in ("", "1", "2"):
        raise ValueError(must_be(VARIABLE, "1 or 2", value))
    return int(value) if value else None


def signs_in_source(source: str | bytes) -> Signs:
    """Read one module's source."""
    signs = Signs()
    signs.add(sources.parse(source))
    return signs


def signs_in_script(script: Path) -> Signs:
    """Read a script, and the local modules that it imports."""
    return sources.read([script], [script.parent])


def to_run(signs: Signs) -> int:
    """Return the dialect to run a script in. It is 2 only for one that reaches ``npu_device``.

    A script that can do without it, and has code for TensorFlow 1, stays with TensorFlow 1.
    """
    has_version_1 = bool(signs.adapter_1 or signs.version_1)
    return 2 if signs.needs_npu_device or (signs.imports_npu_device and not has_version_1) else 1


def written_for(signs: Signs) -> int:
    """Return the dialect that a script is written in, whether it is ported yet or not."""
    return 2 if signs.is_plainly_version_2() else to_run(signs)
