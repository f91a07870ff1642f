"""Loading and unloading."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log, runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.streams import Context
from npu_bridge.acl.memory.allocations import UsedByStreams
from npu_bridge.acl.models import shapes
from npu_bridge.acl.models.settings import Gear, Settings, settings_for
from npu_bridge.acl.models.shapes import Layout, Tensor
from npu_bridge.acl.status import AclError, Status, integer, invalid, releases, returns_pair
from npu_bridge.base.messages import brief
from npu_bridge.options import Options
from npu_bridge.runtime import forks
from npu_bridge.runtime.locking import bookkeeping

if TYPE_CHECKING:
    from npu_bridge import models

#: The last input of a model with gears. On a card it carries the choice to the device.
GEAR_INPUT = "ascend_mbatch_shape_data"


class Description:
    """What a program can ask of a model. It outlives `unload`."""

    def __init__(self, inputs: tuple[Tensor, ...], layouts: dict[Gear, Layout]) -> None:
        self.layouts = layouts
        self.gear_length = len(next(iter(layouts)))
        gear_input = Tensor(GEAR_INPUT, np.dtype(np.int64), (self.gear_length,))
        extra = (gear_input,) if self.gear_length else ()
        #: With -1 for the sizes that a gear gives.
        self.declared_inputs = inputs + extra
        self.largest_inputs = _largest([layout.inputs for layout in layouts.values()]) + extra
        self.largest_outputs = _largest([layout.outputs for layout in layouts.values()])
        #: As of the latest choice of a gear, or the latest run.
        self.current_outputs = self.largest_outputs


class Model(Resource, UsedByStreams):
    kind = "model"
    unknown = Status.INVALID_MODEL_ID
    numbers = itertools.count(1)

    def __init__(self, context: Context, stored: models.Model, settings: Settings) -> None:
        from npu_bridge import models

        shapes.check_types(stored.inputs + stored.outputs)
        inputs = shapes.declare_inputs(stored.inputs, settings)
        super().__init__()
        self.context = context
        self.process_id = os.getpid()
        options = Options(precision_mode=settings.precision_mode, graph_run_mode=0)

        def load() -> None:
            with runtime.use_stream(context.device.private_stream()):
                self._loaded = models.LoadedModel(stored, options, device=context.device)

        self._has_run_zeros = False
        load()
        try:
            layouts = {gear: self._layout(inputs, gear) for gear in settings.gears}
            if self._has_run_zeros and self._loaded.has_effect:  # That has changed its state.
                self.close()
                load()
        except BaseException:
            self.close()
            raise
        self.description = Description(inputs, layouts)

    def run(self, arrays: Sequence[NDArray[Any]], stream: runtime.Stream) -> list[NDArray[Any]]:
        try:
            return self._loaded.run(arrays, stream)
        except runtime.DeviceError:
            raise
        except Exception as error:  # Whatever the graph does, the caller is owed a status.
            cause = getattr(error, "message", error)
            raise AclError(Status.RT_MODEL_EXECUTE, f"The model failed: {brief(cause)}") from error

    def close(self) -> None:
        if self.process_id == os.getpid():  # A forked child lacks the threads that it would join.
            self._loaded.close()

    def _layout(self, declared: tuple[Tensor, ...], gear: Gear) -> Layout:
        inputs = tuple(shapes.at_gear(tensor, gear) for tensor in declared)
        device = self.context.device
        device.memory.reserve(sum(tensor.size for tensor in inputs), "a model's inputs").release()
        found: list[Any] = self._loaded.output_shapes([tensor.dims for tensor in inputs])
        ports = self._loaded.outputs
        if unsure := [p.name for p, s in zip(ports, found, strict=True) if s is None or None in s]:
            found = self._shapes_for_zeros(inputs)
            log.warn_once(
                f"The graph does not prove the shapes of {unsure}, so they are taken from a run on "
                "zeros. If they depend on the data, give larger buffers, and read their shapes "
                "with get_cur_output_dims."
            )
        outputs = (Tensor(p.name, p.dtype, tuple(s)) for p, s in zip(ports, found, strict=True))
        return Layout(inputs, tuple(outputs))

    def _shapes_for_zeros(self, inputs: tuple[Tensor, ...]) -> list[tuple[int, ...]]:
        self._has_run_zeros = True
        zeros = [np.zeros(tensor.dims, tensor.dtype) for tensor in inputs]
        try:
            return [array.shape for array in self.run(zeros, self.context.device.private_stream())]
        except AclError as error:
            sizes = [list(tensor.dims) for tensor in inputs]
            message = f"The model cannot take inputs of zeros with the shapes {sizes}. {error}"
            raise AclError(Status.PARSE_MODEL, message) from None


@returns_pair(int)
def load_from_file(model_path: str | os.PathLike[str]) -> int:
    """Load a SavedModel, a frozen ``.pb``, or the model that a ``.json`` model file describes."""
    context = current_context()
    if not isinstance(model_path, str | bytes | os.PathLike):
        raise invalid("model_path", "a path", model_path)
    settings = settings_for(os.fsdecode(model_path))
    names = {key: getattr(settings, key) for key in ("inputs", "outputs", "signature")}
    return _load(context, settings, lambda loader: loader.read_model(settings.model, **names))


@returns_pair(int)
def load_from_mem(model: int, model_size: int) -> int:
    """Load a frozen graph from host memory."""
    context = current_context()
    if not 0 < (size := integer("model_size", model_size)) < 2**31:
        message = f"model_size must be at least 1 and less than 2 GiB. Received: {size}"
        raise AclError(Status.GE_EXEC_MODEL_DATA_SIZE_INVALID, message)
    data = state.current.memory.host_region(model, size).to_bytes()
    return _load(context, Settings(), lambda loader: loader.parse_model(data))


@releases
def unload(model_id: int) -> None:
    model = find_model(model_id)
    if stream := model.busy_stream():
        message = f"Work on {stream.name} still uses the model. Synchronize it first."
        raise AclError(Status.RT_MEMORY_FREE, message)
    state.current.handles.remove(model)
    model.close()


def find_model(model_id: object) -> Model:
    return state.initialized().handles.get(Model, model_id)


def _load(context: Context, settings: Settings, read: Callable[[ModuleType], models.Model]) -> int:
    if forks.has_lost_tensorflows_threads():
        raise AclError(Status.FEATURE_UNSUPPORTED, forks.NO_THREADS)
    from npu_bridge import models

    try:
        model = Model(context, read(models), settings)
    except models.ModelPathError as error:
        raise AclError(Status.GE_EXEC_MODEL_PATH_INVALID, str(error)) from None
    except models.ModelError as error:
        raise AclError(Status.PARSE_MODEL, str(error)) from None
    try:
        with bookkeeping:  # Another thread may have finalized meanwhile.
            return state.initialized().handles.add(model)
    except AclError:
        model.close()
        raise


def _largest(gears: Sequence[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return tuple(max(same, key=lambda tensor: tensor.size) for same in zip(*gears, strict=True))
