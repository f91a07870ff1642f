"""Defaults for job variables such as ``RANK_ID``, which scripts expect to be set."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from npu_bridge.base.environment import DEFAULT_JOB_ID, export, replace_all, snapshot, variable
from npu_bridge.compat import patches

#: The variable that lists which values are defaults, as "NAME=value ...".
_RECORD = "NPU_BRIDGE_DEFAULTS"


def set_defaults(environment: MutableMapping[str, str]) -> None:
    """Give each unset or blank variable a value that agrees with those that are set.

    Earlier defaults are recomputed: a shell script may have exported ``DEVICE_ID=3`` since.
    """
    for entry in environment.pop(_RECORD, "").split():
        name, _, value = entry.partition("=")
        if environment.get(name) == value:
            del environment[name]
    given = {name: value.strip() for name, value in environment.items() if value.strip()}
    added = {name: value for name, value in _defaults(given).items() if name not in given}
    environment.update(added)
    environment[_RECORD] = " ".join(f"{name}={value}" for name, value in added.items())


def apply() -> None:
    """Set the defaults in this process's environment."""
    variables = snapshot()
    set_defaults(variables)
    replace_all(variables | {_RECORD: ""})  # Or the defaults themselves would count as exports.
    replace_all(variables)


@patches.patch(patches.When.LAUNCHED, "`os.putenv`", "Records that the script set a variable")
def track_exports() -> None:
    """Stop treating a variable as a default once the script sets it, even to the same value."""

    def put(stock: Callable[..., None], name: Any, value: Any) -> None:
        stock(name, value)
        entries = variable(_RECORD).split()
        kept = [entry for entry in entries if not entry.startswith(f"{os.fsdecode(name)}=")]
        if kept != entries:
            export(**{_RECORD: " ".join(kept)})

    patches.wrap(os, "putenv", put)


def _defaults(given: Mapping[str, str]) -> dict[str, str]:
    device = _number(given, "ASCEND_DEVICE_ID", "DEVICE_ID")
    rank = _rank({"ASCEND_DEVICE_ID": str(device), **given})
    defaults = {
        "ASCEND_DEVICE_ID": device,
        "DEVICE_ID": device,
        "DEVICE_INDEX": rank,
        "JOB_ID": DEFAULT_JOB_ID,
        "RANK_ID": rank,
        "RANK_INDEX": 0,  # The number of the server.
    }
    if "CM_WORKER_SIZE" not in given:  # It is an error to set both.
        defaults["RANK_SIZE"] = 1
    return {name: str(value) for name, value in defaults.items() if value is not None}


def _rank(given: Mapping[str, str]) -> int | None:
    """Return the rank, or None if the ranks must agree on it among themselves."""
    size = _number(given, "RANK_SIZE", "CM_WORKER_SIZE")
    if size <= 1:
        return 0
    if "RANK_ID" in given or "DEVICE_INDEX" in given:  # RANK_ID may be the name of a pod.
        rank = _number(given, "RANK_ID", "DEVICE_INDEX")
        return rank if rank < size else 0
    from npu_bridge.distributed.ranks import stated_rank  # Seldom needed, and slow to import.

    try:
        return stated_rank(given, size)
    except ValueError:  # The script is told when it asks for its rank.
        return None


def _number(given: Mapping[str, str], *names: str) -> int:
    """Return the value of the first of `names` that holds a number, or 0."""
    texts = (given.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isascii() and text.isdigit()), 0)
