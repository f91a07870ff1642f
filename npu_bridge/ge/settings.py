"""A session's options, which map strings to strings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from npu_bridge import log, runtime
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.options import Options
from npu_bridge.options.rules import is_integer

ENABLE = "ge.enableGraphParallel"
OPTION_PATH = "ge.graphParallelOptionPath"
DEPLOY_MODE = "ge.exec.modelDeployMode"
DEVICE_LIST = "ge.exec.modelDeployDevicelist"
_DEVICE_ID = "ge.exec.deviceId"
_PRECISION = "ge.exec.precision_mode"
_KNOWN = (ENABLE, OPTION_PATH, DEPLOY_MODE, DEVICE_LIST, _DEVICE_ID, _PRECISION)


class SessionSettings(NamedTuple):
    is_enabled: bool
    option_path: str
    is_spmd: bool
    #: Where a graph runs until it is sharded.
    device_id: int
    #: The devices to shard over. Empty for as many of the machine's as are needed.
    device_list: tuple[int, ...]
    precision_mode: str | None


def read_settings(options: Mapping[str, object] | None) -> SessionSettings:
    if not isinstance(options, Mapping | None):
        raise TypeError(must_be("options", "a dict of strings", options))
    given = {key: _text(key, value) for key, value in (options or {}).items()}
    for key in given.keys() - set(_KNOWN):
        log.warn_once(f"The option {show(key)} has no effect here.{suggestion(str(key), _KNOWN)}")

    switch = given.get(ENABLE, "0").strip().lower()
    if switch not in ("0", "1", "false", "true"):
        raise ValueError(must_be(ENABLE, "'0' or '1'", given[ENABLE]))
    mode = given.get(DEPLOY_MODE, "").strip().upper()
    if mode not in ("", "SPMD"):
        log.warn_once(f"{DEPLOY_MODE}={show(mode)} is not 'SPMD', so each graph gives one result.")
    device_ids = _device_ids(_DEVICE_ID, given.get(_DEVICE_ID, ""))
    if len(device_ids) > 1:
        raise ValueError(must_be(_DEVICE_ID, "one device's id", given[_DEVICE_ID]))
    return SessionSettings(
        is_enabled=switch in ("1", "true"),
        option_path=given.get(OPTION_PATH, ""),
        is_spmd=mode == "SPMD",
        device_id=runtime.select_device_id(*device_ids),
        device_list=_device_ids(DEVICE_LIST, given.get(DEVICE_LIST, "")),
        precision_mode=Options(precision_mode=given.get(_PRECISION) or None).precision_mode,
    )


def _text(key: str, value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if not (is_integer(value) or isinstance(value, bool)):
        raise TypeError(must_be(key, "a string", value))
    return str(value)


def _device_ids(key: str, text: str) -> tuple[int, ...]:
    words, count = re.findall(r"[^\s,]+", text), runtime.device_count()
    if len(set(words)) < len(words) or not set(words) <= set(map(str, range(count))):
        raise ValueError(must_be(key, f"distinct ids from 0 to {count - 1}, with commas", text))
    return tuple(map(int, words))
