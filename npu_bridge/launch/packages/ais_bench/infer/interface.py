"""``ais_bench.infer.interface``: sessions that take arrays and give arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_bridge.acl.status import each_of, integer
from npu_bridge.base.messages import must_be
from npu_bridge.launch.packages import aclruntime
from npu_bridge.launch.packages.aclruntime import RuntimeTensor, raises_runtime_error
from npu_bridge.models.om.recipe import RANGE

Feeds = Sequence[Any]
Results = Sequence[NDArray[Any]]
Sizes = int | Sequence[int]
Location = str | os.PathLike[str]

_KEYS = {"static": None} | {mode: key for key, mode in aclruntime.MODES.items()}
_DEFAULT_SIZE = 100_000


class InferSession(aclruntime.InferenceSession):
    """A model on a device. `debug` has no effect here."""

    def __init__(
        self,
        device_id: int,
        model_path: Location,
        acl_json_path: Location | None = None,
        debug: bool = False,
        loop: int = 1,
    ) -> None:
        super().__init__(model_path, device_id, aclruntime.session_options(loop, acl_json_path))
        self.device_id, self.model_path, self.loop = device_id, model_path, loop
        self.outputs_names = [port.name for port in self.get_outputs()]

    @raises_runtime_error
    def infer(
        self,
        feeds: Feeds,
        mode: str = "static",
        custom_sizes: Sizes = _DEFAULT_SIZE,
        out_array: bool = True,
    ) -> Results:
        """Run the model. Unless `mode` is static, the feeds' shapes choose the gear.

        Under ``dymshape``, `custom_sizes` is the room for each output in bytes.
        """
        if mode not in _KEYS:
            raise ValueError(must_be("mode", f"one of {list(_KEYS)}", mode))
        if not isinstance(custom_sizes, Sequence):
            custom_sizes = [custom_sizes] * len(self.outputs_names)
        results = self.run_arrays(
            feeds, _KEYS[mode], custom_sizes if _KEYS[mode] == RANGE else None
        )
        return results if out_array else self.on_device(results)

    def run(self, feeds: Feeds, out_array: bool = False) -> Results:  # type: ignore[override]
        """Run at the gear that was chosen last."""
        return self.infer(feeds, out_array=out_array)

    def infer_pipeline(
        self, feeds_list: Sequence[Feeds], mode: str = "static", custom_sizes: Sizes = _DEFAULT_SIZE
    ) -> list[Results]:
        return [self.infer(feeds, mode, custom_sizes) for feeds in feeds_list]

    @raises_runtime_error
    def infer_iteration(
        self,
        feeds: Feeds,
        in_out_list: Sequence[int] | None = None,
        iteration_times: int = 1,
        mode: str = "static",
        custom_sizes: Sizes = _DEFAULT_SIZE,
        mem_copy: bool = True,
    ) -> Results:
        """Run several times. `in_out_list` has the output that becomes each input, or -1 for none.

        `mem_copy` has no effect here.
        """
        last = len(self.outputs_names) - 1
        sources = each_of(
            "in_out_list",
            [-1] * len(feeds) if in_out_list is None else in_out_list,
            lambda name, value: integer(name, value, -1, last),
        )
        if len(sources) != len(feeds):
            raise ValueError(must_be("in_out_list", f"as long as the {len(feeds)} feeds", sources))
        for _ in range(integer("iteration_times", iteration_times, 1)):
            results = self.infer(feeds, mode, custom_sizes)
            feeds = [x if n < 0 else results[n] for x, n in zip(feeds, sources, strict=True)]
        return results

    @raises_runtime_error
    def set_loop_count(self, loop: int) -> None:
        self.loop = self.options().loop = integer("loop", loop, 1)

    def create_tensor_from_arrays_to_device(self, arrays: ArrayLike) -> RuntimeTensor:
        tensor = RuntimeTensor(arrays)
        tensor.to_device(self.device_id)
        return tensor

    @staticmethod
    def convert_tensors_to_host(tensors: Sequence[RuntimeTensor]) -> None:
        for tensor in tensors:
            tensor.to_host()

    @staticmethod
    def convert_tensors_to_arrays(tensors: Sequence[RuntimeTensor]) -> Results:
        return [np.array(tensor) for tensor in tensors]


class MultiDeviceSession:
    """One model on several devices. Each call takes and gives a list for each device.

    The devices take turns, since they share the CPU.
    """

    def __init__(
        self,
        model_path: Location,
        acl_json_path: Location | None = None,
        debug: bool = False,
        loop: int = 1,
    ) -> None:
        self._arguments = model_path, acl_json_path, debug, loop
        self._sessions: dict[int, InferSession] = {}

    def infer(
        self,
        device_feeds: Mapping[int, Sequence[Feeds]],
        mode: str = "static",
        custom_sizes: Sizes = _DEFAULT_SIZE,
    ) -> dict[int, list[Results]]:
        return {
            device: self._on(device).infer_pipeline(requests, mode, custom_sizes)
            for device, requests in device_feeds.items()
        }

    def infer_pipeline(
        self,
        device_feeds_list: Mapping[int, Sequence[Sequence[Feeds]]],
        mode: str = "static",
        custom_sizes: Sizes = _DEFAULT_SIZE,
    ) -> dict[int, list[list[Results]]]:
        return {
            device: [self._on(device).infer_pipeline(each, mode, custom_sizes) for each in lists]
            for device, lists in device_feeds_list.items()
        }

    def infer_iteration(
        self,
        device_feeds: Mapping[int, Sequence[Feeds]],
        in_out_list: Sequence[int] | None = None,
        iteration_times: int = 1,
        mode: str = "static",
        custom_sizes: Sizes = _DEFAULT_SIZE,
        mem_copy: bool = True,
    ) -> dict[int, list[Results]]:
        settings = in_out_list, iteration_times, mode, custom_sizes, mem_copy
        return {
            device: [self._on(device).infer_iteration(feeds, *settings) for feeds in requests]
            for device, requests in device_feeds.items()
        }

    def summary(self) -> dict[int, list[float]]:
        """Give the milliseconds of each device's runs."""
        return {device: each.summary().exec_time_list for device, each in self._sessions.items()}

    def _on(self, device: int) -> InferSession:
        if device not in self._sessions:
            self._sessions[device] = InferSession(device, *self._arguments)
        return self._sessions[device]


class MemorySummary:
    """The milliseconds that the process's sessions took to hand tensors in and out."""

    @staticmethod
    def get_H2D_time_list() -> list[float]:
        return [ms for each in aclruntime.open_sessions for ms in each.runner.times.to_device]

    @staticmethod
    def get_D2H_time_list() -> list[float]:
        return [ms for each in aclruntime.open_sessions for ms in each.runner.times.to_host]

    @staticmethod
    def reset() -> None:
        for session in aclruntime.open_sessions:
            session.runner.times.to_device.clear()
            session.runner.times.to_host.clear()
