"""AscendCL's config file, and the calls that change its dump settings later."""

from __future__ import annotations

import os
from typing import Any

from npu_bridge import log, runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.dumping import dump_request, is_on
from npu_bridge.acl.core.profiling import settings_for
from npu_bridge.acl.status import AclError, Status, invalid, releases, returns_status
from npu_bridge.base.messages import must_be, show
from npu_bridge.options.files import read_json


def apply_config(path: object) -> None:
    """Start the dump and the profile that a file asks for. A bad file changes nothing."""
    if path is None or path == "":
        return
    config, process = _read(path), state.current
    try:
        dump = dump_request(config["dump"]) if "dump" in config else process.dump
        profile = _profile_folder(config.get("profiler", {}))
    except (TypeError, ValueError) as error:
        raise AclError(Status.INVALID_DUMP_CONFIG, f"In {show(str(path))}: {error}") from None
    process.dump = dump
    if profile:
        profile_all(profile)
    if ignored := config.keys() - {"dump", "profiler"}:
        log.warn_once(f"These settings of acl.init have no effect here: {show(sorted(ignored))}.")


def profile_all(folder: str | os.PathLike[str]) -> None:
    """Profile the models of every device, until `finalize`."""
    profiling = state.current.profiling
    profiling.request = settings_for(folder)
    profiling.devices = set(range(runtime.device_count()))


@returns_status
def init_dump() -> None:
    """Allow `set_dump`."""
    process = state.initialized()
    if process.can_set_dump:
        raise AclError(Status.DUMP_ALREADY_RUN, "Call acl.mdl.finalize_dump() first.")
    process.can_set_dump = True


@returns_status
def set_dump(dump_cfg_path: str | os.PathLike[str]) -> None:
    """Dump the models that are loaded from now on, as the file's ``dump`` section says."""
    _require_init_dump()
    section = _read(dump_cfg_path).get("dump")
    try:
        state.current.dump = dump_request(section)
    except (TypeError, ValueError) as error:
        raise AclError(Status.INVALID_DUMP_CONFIG, str(error)) from None


@releases
def finalize_dump() -> None:
    """Dump no model that is loaded from now on."""
    _require_init_dump()
    state.current.dump, state.current.can_set_dump = None, False


def _require_init_dump() -> None:
    if not state.initialized().can_set_dump:
        raise AclError(Status.DUMP_NOT_RUN, "Call acl.mdl.init_dump() first.")


def _read(path: object) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike):
        raise invalid("config_path", "a path", path)
    name = f"The config file {show(os.fspath(path))}"
    if not os.path.isfile(path):
        raise AclError(Status.INVALID_FILE, f"{name} does not exist, or is no regular file.")
    try:
        config = read_json(path, "The config file")
    except ValueError as error:
        status = Status.INVALID_FILE if isinstance(error.__cause__, OSError) else Status.PARSE_FILE
        raise AclError(status, str(error)) from None
    if not isinstance(config, dict):
        raise AclError(Status.PARSE_FILE, must_be(name, "a JSON object", config))
    return config


def _profile_folder(section: object) -> str | None:
    if not isinstance(section, dict):
        raise ValueError(must_be("profiler", "a JSON object", section))
    if not is_on(section, "switch"):
        return None
    folder = section.get("output") or os.curdir
    if not isinstance(folder, str) or "\0" in folder or os.path.isfile(folder):
        raise ValueError(must_be("The profiler's output", "the path of a folder", folder))
    return folder
