"""Reads the parallel option file, and lists the layouts that it allows."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

from npu_bridge import log, runtime
from npu_bridge.base.messages import must_be, show, suggestion
from npu_bridge.ge import settings
from npu_bridge.ge.program import ShardLayout
from npu_bridge.options import files
from npu_bridge.options.rules import Flag, Integer
from npu_bridge.runtime.visibility import VISIBLE_VARIABLE, listed_devices

_PIPELINE, _ENGINE = "pipeline_parallel_option", "engine_parallel_option"
#: In the order of a `ShardLayout`.
_SIZE_KEYS = {
    _PIPELINE: "pipe_stage_num",
    "data_parallel_option": "data_parallel_size",
    "tensor_parallel_option": "tensor_parallel_size",
}
_VIRTUAL, _BATCH = "schedule_opt_virtual_stage_num", "global_batch_size"
_SWITCHES = ("is_enabled", "is_auto")
_AUTOMATIC = ("is_auto", "auto_deploy")
#: The vendor's keys that change nothing here.
_WITHOUT_EFFECT = """
    config_path gradient_sharding graph_id inter_batch_flow_num mode model_weight_prefetch
    model_weight_prefetch_buffer_size model_weight_sharding num_search_output opt_level
    optimizer_offload_option optimizer_state_sharding pipeline_strategy tensor_sharding_option
    version work_dir
""".split()  # noqa: SIM905
_MAX_VIRTUAL_STAGES = 256


class ShardingRequest(NamedTuple):
    #: More than one if the choice is automatic.
    layouts: list[ShardLayout]
    #: What an open batch size is taken to be, in estimates.
    batch_size: int


def read_request(path: str, device_list: tuple[int, ...]) -> ShardingRequest:
    if not path:
        raise ValueError(f"{settings.ENABLE} is '1', so {settings.OPTION_PATH} must name a file.")
    content = files.read_json(path, "The parallel option file")
    try:
        return _request(content, device_list)
    except (TypeError, ValueError) as error:
        raise ValueError(f"In the parallel option file {show(path)}: {error}") from None


def _request(content: Any, device_list: tuple[int, ...]) -> ShardingRequest:
    top = _section("the top level", content, [*_SIZE_KEYS, _ENGINE, _BATCH, *_AUTOMATIC])
    engine = _section(_ENGINE, top.get(_ENGINE, {}), list(_SWITCHES))
    is_all_auto = any(_flag(top, key) for key in _AUTOMATIC) or (
        _flag(engine, "is_enabled", True) and _flag(engine, "is_auto")
    )
    sizes: list[int | None] = []
    virtual_stages, is_asked = 1, is_all_auto
    for name, key in _SIZE_KEYS.items():
        known = [key, *_SWITCHES, *([_VIRTUAL] if name == _PIPELINE else [])]
        section = _section(name, top.get(name, {}), known)
        if not _flag(section, "is_enabled", name in top):
            sizes.append(None if is_all_auto and name not in top else 1)
            continue
        is_asked, size = True, None if _flag(section, "is_auto") else _size(section, key)
        if size is None and not (is_all_auto or _flag(section, "is_auto")):
            raise ValueError(f"{name} needs {key}, or is_auto. Received: {section}")
        sizes.append(size)
        virtual_stages = _size(section, _VIRTUAL, _MAX_VIRTUAL_STAGES) or virtual_stages
    if not is_asked:
        raise ValueError(f"One of {', '.join(_SIZE_KEYS)} must be enabled, or is_auto be true.")
    layouts = _layouts(sizes, virtual_stages, device_list)
    return ShardingRequest(layouts, _size(top, _BATCH) or len(layouts[0].devices))


def _layouts(
    sizes: list[int | None], virtual: int, device_list: tuple[int, ...]
) -> list[ShardLayout]:
    devices = device_list or tuple(range(runtime.device_count()))
    if None not in sizes and not device_list:
        devices = devices[: math.prod(filter(None, sizes))]
    count = len(devices)
    factors = [factor for factor in range(1, count + 1) if count % factor == 0]
    choices = itertools.product(*([size] if size else factors for size in sizes))
    layouts = [
        ShardLayout(devices, virtual, *choice) for choice in choices if math.prod(choice) == count
    ]
    if not layouts:
        where = settings.DEVICE_LIST if device_list else "the machine (NPU_BRIDGE_DEVICE_COUNT)"
        if not device_list and listed_devices():
            where = VISIBLE_VARIABLE
        given = " x ".join(str(size or "auto") for size in sizes)
        raise ValueError(
            f"{' x '.join(_SIZE_KEYS.values())} is {given}, and {where} has {count} devices."
        )
    return layouts


def _section(name: str, content: Any, known: list[str]) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise TypeError(must_be(name, "an object", content))
    section = {key.strip().lower(): value for key, value in content.items()}
    if len(section) < len(content):
        raise ValueError(must_be(f"The keys of {name}", "distinct", list(content)))
    for key in section.keys() - set(known):
        if key in _WITHOUT_EFFECT:
            log.warn_once(f"The parallel option {show(key)} has no effect here.")
        else:
            log.warn_once(
                f"{show(key)} is unknown in {name}, and is ignored.{suggestion(key, known)}"
            )
    return {key: value for key, value in section.items() if key in known and value is not None}


def _flag(section: dict[str, Any], key: str, default: bool = False) -> bool:
    value = section.get(key, default)
    words = {"true": True, "1": True, "false": False, "0": False}
    return Flag(exact=True).check(key, words.get(str(value).strip().lower(), value))


def _size(section: dict[str, Any], key: str, most: int = 2**31 - 1) -> int | None:
    """Read a size, or None for the vendor's -1. It may be written as text, or with a point."""
    value = section.get(key, -1)
    if (isinstance(value, str) and value.strip().removeprefix("-").isdecimal()) or (
        isinstance(value, float) and value.is_integer()
    ):
        value = int(value)
    return None if value == -1 else Integer(1, most).check(key, value)
