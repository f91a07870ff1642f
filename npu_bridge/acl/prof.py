"""Profiles of models and operators, in the format that ``npu-bridge profile`` reads."""

from __future__ import annotations

import os

from npu_bridge import runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.profiling import settings_for
from npu_bridge.acl.status import (
    AclError,
    Status,
    each_of,
    integer,
    invalid,
    releases,
    returns_status,
    returns_value,
)

__all__ = ["create_config", "destroy_config", "finalize", "init", "start", "stop"]


class _Config(Resource):
    kind = "profiling config"

    def __init__(self, devices: set[int]) -> None:
        self.devices = devices


@returns_status
def init(result_path: str | os.PathLike[str]) -> None:
    """Set the folder for profiles, which is made when there is something to write."""
    path = os.fspath(result_path) if isinstance(result_path, str | os.PathLike) else ""
    if not path or "\0" in path or os.path.isfile(path):
        raise invalid("result_path", "the path of a folder", result_path)
    profiling = state.unfinalized().profiling
    if profiling.request is not None:
        raise AclError(Status.PROF_ALREADY_RUN, "Call acl.prof.finalize() first.")
    profiling.request = settings_for(path)


@releases
def finalize() -> None:
    _require_init()
    profiling = state.current.profiling
    profiling.stop(profiling.devices)
    profiling.request = None


@returns_value(0)
def create_config(device_list: list[int], metrics: int, events: int, data_types: int) -> int:
    """Choose the devices to profile. The other arguments select a card's counters: no effect."""
    ids = {runtime.get_device(number).id for number in each_of("device_list", device_list, integer)}
    return state.register(_Config(ids))


@releases
def destroy_config(config: int) -> None:
    state.destroy(_Config, config)


@returns_status
def start(config: int) -> None:
    _require_init()
    profiling, devices = state.current.profiling, state.find(_Config, config).devices
    if devices & profiling.devices:
        raise AclError(Status.PROF_ALREADY_RUN, "Profiling has already started on such a device.")
    profiling.devices = profiling.devices | devices


@returns_status
def stop(config: int) -> None:
    """Write a profile for each model that has run."""
    profiling, devices = state.current.profiling, state.find(_Config, config).devices
    if not devices <= profiling.devices:
        raise AclError(Status.PROF_NOT_RUN, "Profiling has not started on such a device.")
    profiling.stop(devices)


def _require_init() -> None:
    if state.current.profiling.request is None:
        raise AclError(Status.PROF_NOT_RUN, "Call acl.prof.init() first.")
