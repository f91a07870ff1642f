"""Which devices a configuration asks for, and in what precision."""

from __future__ import annotations

import configparser
from typing import NamedTuple

from npu_bridge import log, runtime
from npu_bridge.base.messages import brief, must_be, show, suggestion
from npu_bridge.inference.context import Context, Parallel
from npu_bridge.options import Options, files

_PRECISION_MODES = {
    "enforce_fp32": None,
    "enforce_origin": "must_keep_origin_dtype",
    "preferred_fp32": "allow_fp32_to_fp16",
    "preferred_optimal": "allow_mix_precision",
    "preferred_fp16": "force_fp16",
    "enforce_fp16": "force_fp16",
}
_KNOWN_SECTIONS = ("model_file", "weight", "shared_thread_pool")


class Target(NamedTuple):
    #: Worker i gets entry i modulo the length.
    devices: list[runtime.Device]
    options: Options


def choose_target(context: Context, parallel: Parallel) -> Target:
    """Choose the first of the context's targets that is emulated, or else the CPU."""
    _check_order(context)
    _warn_of_unused_sections(parallel)
    if context.target[0] == "gpu":
        log.warn_once("The target 'gpu' is not emulated, so the runner takes the next one.")
    if next((target for target in context.target if target != "gpu"), "cpu") == "ascend":
        device_ids = parallel.device_ids or [context.ascend.device_id]
        devices, mode = list(map(runtime.get_device, device_ids)), context.ascend.precision_mode
        if mode == "enforce_fp32" and runtime.chosen_chip():
            return Target(devices, Options(precision_mode="force_fp32"))
    else:
        if parallel.device_ids:
            log.warn_once("device_ids is ignored on the CPU. Make 'ascend' the context's target.")
        devices, mode = [runtime.host_device()], context.cpu.precision_mode
    return Target(devices, Options(precision_mode=_PRECISION_MODES[mode]))


def _check_order(context: Context) -> None:
    entries = context._appended or context.target
    if len(entries) > 2:
        raise ValueError(must_be("The context's devices", "at most two", entries))
    if "gpu" in context._appended and entries != ["gpu", "cpu"]:
        rule = "a GPUDeviceInfo and then a CPUDeviceInfo, if one is a GPU"
        raise ValueError(must_be("The context's devices", rule, entries))


def _warn_of_unused_sections(parallel: Parallel) -> None:
    sections = list(parallel._sections)
    if path := parallel.config_path:
        parser = configparser.ConfigParser(strict=False, interpolation=None)
        lines = files.read_text(path, "config_path").splitlines()
        try:
            parser.read_file((line.strip() for line in lines), path)
        except configparser.Error as error:
            raise ValueError(f"config_path must be an INI file. {brief(error)}") from None
        sections += parser.sections()
    for section in (section.strip().lower() for section in sections):
        hint = "" if section in _KNOWN_SECTIONS else suggestion(section, _KNOWN_SECTIONS)
        log.warn_once(f"The runner's config section {show(section)} has no effect here.{hint}")
