"""One loaded model that takes arrays and gives arrays, with no device buffers between."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import acl, log, runtime
from npu_bridge.acl.config import apply_config
from npu_bridge.acl.core import state
from npu_bridge.acl.core.tensors import TensorSpec
from npu_bridge.acl.models.description import GearTensors
from npu_bridge.acl.models.loading import find_model
from npu_bridge.acl.runner import gears
from npu_bridge.acl.status import each_of, integer
from npu_bridge.base.messages import must_be, show
from npu_bridge.models.om import aipp
from npu_bridge.models.om.recipe import OPEN, Gear
from npu_bridge.runtime.locking import bookkeeping

#: The key, among a front's `words`, of its name for the outputs' sizes.
ROOM = "room"
#: All that the runner raises for bad input.
REFUSALS = (ValueError, OSError, runtime.DeviceError)


@dataclass
class RunTimes:
    """Milliseconds: of each run, and of handing each request's tensors in and out."""

    compute: list[float] = field(default_factory=list)
    to_device: list[float] = field(default_factory=list)
    to_host: list[float] = field(default_factory=list)


def start(config_path: str | os.PathLike[str] | None = None) -> None:
    """Start AscendCL unless the process has, and apply a config file to the next models."""
    with bookkeeping:
        if state.current.phase is state.Phase.NEW:
            _checked(acl.init())
    state.initialized()
    apply_config(config_path)


class ModelRunner:
    """A model on a device. Any thread may run it, after `start`."""

    def __init__(self, path: str | os.PathLike[str], device: int, words: Mapping[str, str]) -> None:
        """Load the model. Errors use the front's `words` for each kind of gear, and for `ROOM`."""
        self._words = words
        self.times = RunTimes()
        with ExitStack() as stack:
            _checked(acl.rt.set_device(device))
            self._id = _checked(acl.mdl.load_from_file(path))
            stack.callback(acl.mdl.unload, self._id)
            self._desc = acl.mdl.create_desc()
            stack.callback(acl.mdl.destroy_desc, self._desc)
            _checked(acl.mdl.get_desc(self._desc, self._id))
            self._model = find_model(self._id)
            self.device, self.description = self._model.context.device, self._model.description
            if self.description.attached:
                raise ValueError("The model has dynamic AIPP, which only an acl program can set.")
            buffers = self.description.largest_inputs + self.description.largest_outputs
            needed = sum(tensor.size for tensor in buffers)
            stack.enter_context(self.device.memory.reserve(needed, "a model's buffers"))
            self._stack: ExitStack | None = stack.pop_all()

    def close(self) -> None:
        stack, self._stack = self._stack, None
        if stack:
            stack.close()

    @property
    def has_open_outputs(self) -> bool:
        return any(OPEN in tensor.dims for tensor in self.description.largest_outputs)

    def output_position(self, name: str) -> int:
        """Find an output by any name that ``acl.mdl`` knows it by."""
        position: int = _checked(acl.mdl.get_output_index_by_name(self._desc, name))
        return position

    def fixed(self) -> GearTensors:
        """Give the tensors of a model that has neither gears nor ranges."""
        if key := self.description.recipe.dynamic_key:
            given = show(getattr(self.description.recipe, key))
            raise ValueError(f"The model has the {key} {given}. Choose with {self._words[key]}.")
        return self.description.by_gear[()]

    def at_gear(self, key: str, gear: Gear) -> GearTensors:
        """Give the tensors at a batch size or an image size."""
        self._require(key)
        return gears.at_gear(self.description, self._words[key], gear)

    def at_shapes(self, key: str, shapes: gears.InputShapes) -> GearTensors:
        """Give the tensors for inputs of these shapes, which are by name or in order."""
        self._require(key)
        return gears.at_shapes(self.description, self._words[key], shapes)

    def room(self, sizes: Sequence[int]) -> list[int]:
        """Give the bytes that each output may have, if the user asks for `sizes`."""
        outputs, word = self.description.largest_outputs, self._words[ROOM]
        if len(sizes := each_of(word, sizes, integer)) != len(outputs):
            rule = f"a size for each of the model's {len(outputs)} outputs"
            raise ValueError(must_be(word, rule, sizes))
        return [max(tensor.size, size) for tensor, size in zip(outputs, sizes, strict=True)]

    def run(
        self,
        feeds: Sequence[NDArray[Any]],
        tensors: GearTensors,
        room: Sequence[int] = (),
        loops: int = 1,
    ) -> list[NDArray[Any]]:
        """Run `loops` times on the bytes of `feeds`, and give the last outputs."""
        self._require_usable()
        started = time.perf_counter()
        check_count("feeds", tensors.buffers, feeds)
        arrays = list(map(_read_as, tensors.buffers, feeds))
        stream = self.device.private_stream()
        started = _record(self.times.to_device, started)
        for _ in range(loops):
            results = self._model.run(self._preprocessed(arrays, tensors), stream)
            started = _record(self.times.compute, started)
        for tensor, result, size in zip(tensors.outputs, results, room, strict=False):
            if result.nbytes > size:
                raise ValueError(
                    f"The output {show(tensor.name)} takes {result.nbytes} bytes, and has room "
                    f"for {size}. Raise {self._words[ROOM]}."
                )
        _record(self.times.to_host, started)
        return results

    def _preprocessed(self, arrays: list[NDArray[Any]], tensors: GearTensors) -> list[NDArray[Any]]:
        inputs, layout = arrays.copy(), self.description.recipe.input_format
        for position, steps in self.description.aipp.items():
            assert isinstance(steps, aipp.Aipp)
            dims = tensors.inputs[position].dims
            inputs[position] = aipp.preprocess([steps] * dims[0], arrays[position], dims, layout)
        return inputs

    def _require(self, key: str) -> None:
        if key != (own := self.description.recipe.dynamic_key):
            takes = f"takes {self._words[own]}" if own else "has fixed shapes"
            raise ValueError(f"{self._words[key]} does not fit the model, which {takes}.")

    def _require_usable(self) -> None:
        if self._stack is None:
            raise ValueError("The model has been released.")
        if find_model(self._id).process_id != os.getpid():
            raise ValueError("The model was loaded before the process forked, and cannot run here.")


def check_count(what: str, tensors: Sequence[TensorSpec], given: Sequence[object]) -> None:
    if len(given) != len(tensors):
        rule = f"{len(tensors)}, one for each of {show([tensor.name for tensor in tensors])}"
        raise ValueError(must_be(f"The number of {what}", rule, len(given)))


def size_error(what: str, size: int, tensor: TensorSpec) -> ValueError:
    return ValueError(
        f"{what} has {size} bytes, and the input {show(tensor.name)} takes {tensor.size}: "
        f"{tensor.dtype} {list(tensor.dims)}."
    )


def warn_of_type(tensor: TensorSpec, dtype: np.dtype[Any]) -> None:
    """Warn of a mistake that a card lets pass, since it counts only the bytes."""
    if dtype not in (tensor.dtype, np.uint8, np.int8):
        log.warn_once(
            f"The input {show(tensor.name)} takes {tensor.dtype}, and is given {dtype}. As on a "
            "card, the bytes are read without a conversion."
        )


def _read_as(tensor: TensorSpec, feed: NDArray[Any]) -> NDArray[Any]:
    """View the bytes of `feed` as `tensor`. Only an array that is not contiguous is copied."""
    if feed.dtype == tensor.dtype and feed.shape == tensor.dims:
        return feed
    if feed.nbytes != tensor.size:
        raise size_error(f"A feed of {feed.dtype} {list(feed.shape)}", feed.nbytes, tensor)
    warn_of_type(tensor, feed.dtype)
    return feed.ravel().view(tensor.dtype).reshape(tensor.dims)


def _record(times: list[float], started: float) -> float:
    now = time.perf_counter()
    times.append((now - started) * 1000)
    return now


def _checked(result: Any) -> Any:
    """Return the value of an `acl` call, or raise its error if its status is not 0."""
    *values, status = result if isinstance(result, tuple) else (result,)
    if status:
        raise ValueError(acl.get_recent_err_msg())
    return values[0] if values else None
