"""Defaults for the variables that describe a job, which scripts read without one."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping

#: Lists the values that are ours, as "NAME=value ...".
_RECORD = "NPU_BRIDGE_DEFAULTS"


def set_defaults(environment: MutableMapping[str, str]) -> None:
    """Give each unset or blank variable a value that agrees with those that are set.

    Earlier defaults are made again: a shell script may have exported ``DEVICE_ID=3`` since.
    """
    for entry in environment.pop(_RECORD, "").split():
        name, _, value = entry.partition("=")
        if environment.get(name) == value:
            del environment[name]
    given = {name: value.strip() for name, value in environment.items() if value.strip()}
    added = {name: value for name, value in _defaults(given).items() if name not in given}
    environment.update(added)
    environment[_RECORD] = " ".join(f"{name}={value}" for name, value in added.items())


def _defaults(given: Mapping[str, str]) -> dict[str, str]:
    device = _number(given, "ASCEND_DEVICE_ID", "DEVICE_ID")
    size = _number(given, "RANK_SIZE", "CM_WORKER_SIZE")
    # RANK_ID may be the name of a pod. DEVICE_INDEX is then the rank.
    rank = _number(given, "RANK_ID", "DEVICE_INDEX")
    if rank >= size:
        rank = 0
    defaults = {
        "ASCEND_DEVICE_ID": device,
        "DEVICE_ID": device,
        "DEVICE_INDEX": rank,
        "JOB_ID": 10086,
        "RANK_ID": rank,
        "RANK_INDEX": 0,  # The number of the server.
    }
    if "CM_WORKER_SIZE" not in given:  # It is an error to set both.
        defaults["RANK_SIZE"] = 1
    return {name: str(value) for name, value in defaults.items()}


def _number(given: Mapping[str, str], *names: str) -> int:
    """The first of `names` that holds a number, or 0."""
    texts = (given.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isascii() and text.isdigit()), 0)
