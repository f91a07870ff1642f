"""A runner's configuration, in both of MindSpore Lite's forms. The older sets the newer."""

from __future__ import annotations

import os
from typing import Any

from npu_bridge.base.messages import must_be, suggests_keywords
from npu_bridge.inference.settings import Setting, StrictSettings, list_of, milliseconds, optional
from npu_bridge.options.rules import Choice, Flag, Integer, Path, Text

_count = Integer().check
_positive = Integer(1).check
_text = Text().check
_flag = Flag(exact=True).check
_host_precision = Choice("enforce_fp32", "preferred_fp16").check
_ascend_precision = Choice(
    "enforce_fp32", "preferred_fp32", "enforce_fp16", "enforce_origin", "preferred_optimal"
).check
_target = Choice("cpu", "gpu", "ascend").check


def _targets(name: str, value: object) -> list[str]:
    named = [_target(name, target.strip().lower()) for target in list_of(_text)(name, value)]
    return list(dict.fromkeys(named)) or ["cpu"]


def _existing_file(name: str, value: object) -> str:
    path = Path().check(name, value)
    if path and not os.path.exists(path):
        raise ValueError(must_be(name, "a file that exists", path))
    return path


def _sections(name: str, value: object) -> dict[str, dict[str, str]]:
    if isinstance(value, dict) and all(isinstance(entries, dict) for entries in value.values()):
        words = [*value, *(w for entries in value.values() for e in entries.items() for w in e)]
        if all(isinstance(word, str) for word in words):
            return {section: dict(entries) for section, entries in value.items()}
    raise TypeError(must_be(name, "a dict of sections, each a dict of str to str", value))


class Cpu(StrictSettings):
    #: For each worker. 0 is automatic.
    thread_num = Setting(0, _count)
    inter_op_parallel_num = Setting(0, _count)
    thread_affinity_mode = Setting(0, Integer(-(2**31)).check)  # Its range is checked at load.
    thread_affinity_core_list = Setting[list[int]]([], list_of(Integer(-(2**31)).check))
    precision_mode = Setting("enforce_fp32", _host_precision)


class Gpu(StrictSettings):
    device_id = Setting(0, _count)
    precision_mode = Setting("enforce_fp32", _host_precision)

    @property
    def rank_id(self) -> int:
        return 0

    @property
    def group_size(self) -> int:
        return 1


class Ascend(StrictSettings):
    device_id = Setting(0, _count)
    rank_id = Setting(0, _count)
    provider = Setting("", _text)
    precision_mode = Setting("enforce_fp32", _ascend_precision)


class Parallel(StrictSettings):
    #: 0 is automatic.
    workers_num = Setting(0, _count)
    config_path = Setting("", _existing_file)
    device_ids = Setting[list[int]]([], list_of(_count))

    # The rest are beyond MindSpore Lite.
    #: The most rows in a batch of merged requests. 1 merges nothing.
    max_batch_size = Setting[int | None](None, optional(_positive))
    #: How long a request may wait for others to fill its batch.
    batch_timeout_ms = Setting(0.0, milliseconds)
    max_queue_size = Setting(1000, _positive)
    #: The deadline of a request that gives none.
    timeout_ms = Setting[float | None](None, optional(milliseconds))
    #: None warms up only a model whose graph shows that a run changes nothing.
    warm_up = Setting[bool | None](None, optional(_flag))
    input_names = Setting[list[str] | None](None, optional(list_of(_text)))
    output_names = Setting[list[str] | None](None, optional(list_of(_text)))
    signature = Setting[str | None](None, optional(_text))

    def __init__(self) -> None:
        self._sections: dict[str, dict[str, str]] = {}

    @property
    def config_info(self) -> str:
        """Set as a dict of sections. It reads back as text."""
        return "".join(
            f"{section}:" + "".join(f" {key} {value}" for key, value in entries.items()) + "\n"
            for section, entries in self._sections.items()
        )

    @config_info.setter
    def config_info(self, sections: dict[str, dict[str, str]]) -> None:
        self._sections |= _sections("config_info", sections)


class CPUDeviceInfo(StrictSettings):
    enable_fp16 = Setting(False, _flag)

    def __init__(self, enable_fp16: bool = False) -> None:
        self.enable_fp16 = enable_fp16


class GPUDeviceInfo(StrictSettings):
    device_id = Setting(0, _count)
    enable_fp16 = Setting(False, _flag)

    def __init__(self, device_id: int = 0, enable_fp16: bool = False) -> None:
        self.device_id, self.enable_fp16 = device_id, enable_fp16


class AscendDeviceInfo(StrictSettings):
    device_id = Setting(0, _count)

    def __init__(self, device_id: int = 0) -> None:
        self.device_id = device_id


class Context(StrictSettings):
    """Where a model runs. Its arguments, and `append_device_info`, are the older form."""

    #: The devices, in order of preference.
    target = Setting(["cpu"], _targets)

    @suggests_keywords
    def __init__(
        self,
        thread_num: int | None = None,
        inter_op_parallel_num: int | None = None,
        thread_affinity_mode: int | None = None,
        thread_affinity_core_list: list[int] | None = None,
        enable_parallel: bool = False,
    ) -> None:
        self._cpu, self._gpu, self._ascend, self._parallel = Cpu(), Gpu(), Ascend(), Parallel()
        self._appended: list[str] = []
        self._cpu._set_given(
            thread_num=thread_num,
            inter_op_parallel_num=inter_op_parallel_num,
            thread_affinity_mode=thread_affinity_mode,
            thread_affinity_core_list=thread_affinity_core_list,
        )
        if _flag("enable_parallel", enable_parallel) and not inter_op_parallel_num:
            self._cpu.inter_op_parallel_num = 2

    @property
    def cpu(self) -> Cpu:
        return self._cpu

    @property
    def gpu(self) -> Gpu:
        return self._gpu

    @property
    def ascend(self) -> Ascend:
        return self._ascend

    @property
    def parallel(self) -> Parallel:
        return self._parallel

    def append_device_info(
        self, device_info: CPUDeviceInfo | GPUDeviceInfo | AscendDeviceInfo
    ) -> None:
        """Add a device, after those that are preferred to it."""
        if isinstance(device_info, AscendDeviceInfo):
            target, self.ascend.device_id = "ascend", device_info.device_id
        elif isinstance(device_info, CPUDeviceInfo | GPUDeviceInfo):
            target = "cpu" if isinstance(device_info, CPUDeviceInfo) else "gpu"
            device = getattr(self, target)
            device.precision_mode = "preferred_fp16" if device_info.enable_fp16 else "enforce_fp32"
            if isinstance(device_info, GPUDeviceInfo):
                device.device_id = device_info.device_id
        else:
            rule = "a CPUDeviceInfo, a GPUDeviceInfo or an AscendDeviceInfo"
            raise TypeError(must_be("device_info", rule, device_info))
        self._appended.append(target)
        self.target = self._appended


class RunnerConfig(Parallel):
    """The older form of ``Context.parallel``, whose every setting it takes by keyword."""

    def __init__(
        self,
        context: Context | None = None,
        workers_num: int | None = None,
        config_info: dict[str, dict[str, str]] | None = None,
        config_path: str | None = "",
        **settings: Any,
    ) -> None:
        super().__init__()
        self.context = Context() if context is None else context
        vars(self).update(
            vars(self.context.parallel), _sections={**self.context.parallel._sections}
        )
        try:
            self._set_given(
                workers_num=workers_num,
                config_info=config_info,
                config_path=config_path or None,
                **settings,
            )
        except AttributeError as error:
            raise TypeError(str(error)) from None

    @property
    def context(self) -> Context:
        return self._context

    @context.setter
    def context(self, context: Context) -> None:
        if not isinstance(context, Context):
            raise TypeError(must_be("context", "a Context", context))
        self._context = context
