"""``aclruntime``, the module below ``ais_bench``: a session that runs on device tensors."""

from __future__ import annotations

import enum
import functools
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_bridge import acl, runtime
from npu_bridge.acl.core.tensors import DATA_TYPES, TensorSpec
from npu_bridge.acl.models.description import GearTensors
from npu_bridge.acl.runner import gears
from npu_bridge.acl.runner.model import REFUSALS, ROOM, ModelRunner, RunTimes, check_count, start
from npu_bridge.acl.status import integer, text
from npu_bridge.base.messages import must_be, show
from npu_bridge.models.om.recipe import BATCH, DIMS, IMAGE, RANGE

P = ParamSpec("P")
T = TypeVar("T")

#: The ``mode`` of ``InferSession.infer`` for each kind of open shape.
MODES = {BATCH: "dymbatch", IMAGE: "dymhw", DIMS: "dymdims", RANGE: "dymshape"}
_WORDS = {key: f"the mode {mode!r}" for key, mode in MODES.items()} | {ROOM: "custom_sizes"}
_HOST = -1

dtype = enum.IntEnum("dtype", DATA_TYPES)  # type: ignore[misc]
#: The sessions that `finalize` has yet to release.
open_sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()


def raises_runtime_error(call: Callable[P, T]) -> Callable[P, T]:
    """Turn a refusal into a `RuntimeError`, which is all that the compiled module raises."""

    @functools.wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except REFUSALS as error:
            raise RuntimeError(str(error)) from None

    return wrapper


@dataclass
class session_options:
    loop: int = 1
    acl_json_path: str | os.PathLike[str] | None = None
    #: Has no effect here.
    log_level: int = 2


class PortDescription(NamedTuple):
    name: str
    #: -1 where a size is open.
    shape: list[int]
    datatype: dtype
    format: int
    #: Bytes at the largest gear, and at the chosen one.
    size: int
    realsize: int


class SessionSummary(NamedTuple):
    #: The milliseconds of each run.
    exec_time_list: list[float]


class RuntimeTensor(np.ndarray[Any, Any]):
    """A copy of an array, on the host or on a device. Moving it copies nothing.

    It is an array itself, since Python before 3.12 has no other way to the buffer protocol.
    """

    device_id = _HOST

    def __new__(cls, array: ArrayLike) -> RuntimeTensor:
        return np.array(array, order="C").view(cls)

    @raises_runtime_error
    def to_device(self, device_id: int) -> None:  # type: ignore[override]
        self.device_id = runtime.get_device(integer("device_id", device_id)).id

    def to_host(self) -> None:
        self.device_id = _HOST


Tensor = RuntimeTensor


class InferenceSession:
    """A model on a device. It is released with `free_resource`, or once nothing refers to it."""

    @raises_runtime_error
    def __init__(
        self, path: str | os.PathLike[str], device_id: int, options: session_options | None = None
    ) -> None:
        self._options = options or session_options()
        integer("loop", self._options.loop, 1)
        start(self._options.acl_json_path)
        self.runner = ModelRunner(path, device_id, _WORDS)
        self._release = weakref.finalize(self, self.runner.close)
        self._chosen: GearTensors | None = None
        self._room: list[int] = []
        open_sessions.add(self)

    def options(self) -> session_options:
        return self._options

    def get_inputs(self) -> list[PortDescription]:
        """Describe the inputs, without the one that carries the gear."""
        description = self.runner.description
        declared = description.declared_inputs[: len(description.declared)]
        chosen = self._chosen.buffers if self._chosen else description.largest_inputs
        return list(map(_describe, declared, description.largest_inputs, chosen))

    def get_outputs(self) -> list[PortDescription]:
        largest = self.runner.description.largest_outputs
        chosen = self._chosen.outputs if self._chosen else largest
        return list(map(_describe, largest, largest, chosen))

    @raises_runtime_error
    def run(
        self, output_names: Sequence[str], feeds: Sequence[Any] | Mapping[str, Any]
    ) -> list[RuntimeTensor]:
        """Run on feeds that are in order or by name, and give these outputs on the device."""
        description = self.runner.description
        positions = [self.runner.output_position(name) for name in output_names]
        if isinstance(feeds, Mapping):
            if feeds.keys() != set(names := [tensor.name for tensor in description.declared]):
                raise ValueError(must_be("The feeds' names", show(names), list(feeds)))
            feeds = [feeds[name] for name in names]
        results = self.run_arrays(feeds)
        return self.on_device([results[position] for position in positions])

    def run_arrays(
        self, feeds: Sequence[Any], key: str | None = None, sizes: Sequence[int] | None = None
    ) -> list[NDArray[Any]]:
        """Run with no copy of a feed. With the `key` of a kind of gear, the feeds choose one."""
        if not isinstance(feeds, list | tuple):
            raise ValueError(must_be("feeds", "a list, with an array for each input", type(feeds)))
        check_count("feeds", self.runner.description.declared, feeds)
        arrays = list(map(self._array_of, feeds))
        if key is None:
            tensors = self._chosen or self.runner.fixed()
        else:  # Kept in a local too: another thread may choose meanwhile.
            self._chosen = tensors = self.runner.at_shapes(key, [array.shape for array in arrays])
        room = self._room if sizes is None else self.runner.room(sizes)
        return self.runner.run(arrays, tensors, room, integer("loop", self._options.loop, 1))

    def on_device(self, arrays: Sequence[NDArray[Any]]) -> list[RuntimeTensor]:
        tensors = [array.view(RuntimeTensor) for array in arrays]
        for tensor in tensors:
            tensor.device_id = self.runner.device.id
        return tensors

    @raises_runtime_error
    def set_staticbatch(self) -> None:
        self._chosen = self.runner.fixed()

    @raises_runtime_error
    def set_dynamic_batchsize(self, batch_size: int) -> None:
        self._chosen = self.runner.at_gear(BATCH, gears.parse_numbers("The size", str(batch_size)))

    @raises_runtime_error
    def set_dynamic_hw(self, height: int, width: int) -> None:
        gear = integer("height", height), integer("width", width)
        self._chosen = self.runner.at_gear(IMAGE, gear)

    @raises_runtime_error
    def set_dynamic_dims(self, dims: str) -> None:
        self._chosen = self.runner.at_shapes(DIMS, gears.parse_shapes("dims", text("dims", dims)))

    @raises_runtime_error
    def set_dynamic_shape(self, shape: str) -> None:
        shapes = gears.parse_shapes("shape", text("shape", shape))
        self._chosen = self.runner.at_shapes(RANGE, shapes)

    @raises_runtime_error
    def set_custom_outsize(self, custom_sizes: Sequence[int]) -> None:
        self._room = self.runner.room(custom_sizes)

    def summary(self) -> SessionSummary:
        return SessionSummary(self.runner.times.compute.copy())

    def reset_summaryinfo(self) -> None:
        self.runner.times = RunTimes()

    sumary, reset_sumaryinfo = summary, reset_summaryinfo

    def free_resource(self) -> None:
        self._release()

    @staticmethod
    def finalize() -> None:
        """Release every session, and end AscendCL for the process."""
        for session in list(open_sessions):
            session.free_resource()
        acl.finalize()

    def _array_of(self, feed: Any) -> NDArray[Any]:
        if isinstance(feed, RuntimeTensor) and feed.device_id not in (_HOST, self.runner.device.id):
            raise ValueError(
                f"A feed is on the device {feed.device_id}, and the model is on the device "
                f"{self.runner.device.id}."
            )
        if not hasattr(feed, "__array__") or (array := _as_array(feed)).dtype.kind in "OSU":
            rule = "a NumPy array or scalar, or a tensor, of numbers"
            raise ValueError(must_be("Each feed", rule, feed))
        return array


def _as_array(feed: Any) -> NDArray[Any]:
    """View a feed as an array. PyTorch refuses that for a tensor that tracks gradients."""
    return np.asarray(feed.detach() if hasattr(feed, "detach") else feed)


def _describe(declared: TensorSpec, largest: TensorSpec, chosen: TensorSpec) -> PortDescription:
    name, numpy_type, dims, layout = declared
    kind = dtype[numpy_type.name]
    return PortDescription(name, list(dims), kind, layout, largest.size, chosen.size)
