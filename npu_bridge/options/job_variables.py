"""The environment variables that describe a job."""

from __future__ import annotations

import math
import re

from npu_bridge.base.diagnostics import checking_options
from npu_bridge.base.environment import variable
from npu_bridge.base.messages import must_be, show
from npu_bridge.options.files import parse_json

_SIZE_VARIABLES = ("RANK_SIZE", "CM_WORKER_SIZE")
_CONNECT_SECONDS, _EXECUTION_SECONDS = 300, 1836


def connect_timeout() -> float:
    """The seconds that the ranks have to find each other, and to set up a link."""
    return _seconds("HCCL_CONNECT_TIMEOUT", _CONNECT_SECONDS) or _CONNECT_SECONDS


def execution_timeout() -> float:
    """The seconds that any later wait for another rank may take. 0 means no limit."""
    return _seconds("HCCL_EXEC_TIMEOUT", _EXECUTION_SECONDS) or math.inf


def _seconds(name: str, default: float) -> float:
    try:
        seconds = float(variable(name) or default)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError(must_be(name, "a number of seconds", variable(name)))
    return seconds


@checking_options()
def rank_size() -> int:
    """Return the job's number of devices: ``RANK_SIZE`` or ``CM_WORKER_SIZE``, else 1."""
    given = {name: text for name in _SIZE_VARIABLES if (text := variable(name))}
    if not given:
        return 1
    if len(given) > 1:
        raise ValueError(
            "RANK_SIZE and CM_WORKER_SIZE are alternatives: set only one. Received: "
            + " and ".join(f"{name}={show(text)}" for name, text in given.items())
        )
    name, text = given.popitem()
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < 1:
        raise ValueError(must_be(name, "an integer >= 1, the job's number of devices", text))
    return int(text)


@checking_options()
def has_cluster() -> bool:
    """Whether ``TF_CONFIG`` describes a cluster."""
    text = variable("TF_CONFIG") or "{}"
    tf_config = parse_json(text, "TF_CONFIG", strict=True)
    if not isinstance(tf_config, dict):
        raise ValueError(must_be("TF_CONFIG", "a JSON object", text))
    return bool(tf_config.get("cluster"))


@checking_options()
def check_checkpoint_interval(save_checkpoints_secs: float | None) -> None:
    """Refuse checkpoints by the clock in a job of several devices."""
    if save_checkpoints_secs and (size := rank_size()) > 1:
        raise ValueError(
            f"save_checkpoints_secs cannot be used with more than one device, and this job has "
            f"{size}: each rank has its own clock, so ranks would save at different steps. "
            f"Use save_checkpoints_steps instead. Received: {show(save_checkpoints_secs)}"
        )
