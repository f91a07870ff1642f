"""The calls that load and unload models."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log, runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context
from npu_bridge.acl.core.handles import Resource
from npu_bridge.acl.core.streams import AclContext
from npu_bridge.acl.core.tensors import DATA_TYPES, FORMATS, TensorSpec
from npu_bridge.acl.memory.allocations import UsedByStreams
from npu_bridge.acl.models.description import AclModelDescription
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_values,
)
from npu_bridge.base.messages import brief, show
from npu_bridge.compat import quiet
from npu_bridge.models.om.recipe import OPEN, RANGE
from npu_bridge.options import DumpConfig, Options
from npu_bridge.runtime import forks
from npu_bridge.runtime.locking import bookkeeping

if TYPE_CHECKING:
    from npu_bridge.models.loaded import LoadedModel
    from npu_bridge.models.model import Port, Shape, StoredModel


class AclModel(Resource, UsedByStreams):
    kind = "model"
    unknown = Status.INVALID_MODEL_ID
    numbers = itertools.count(1)

    def __init__(self, context: AclContext, stored: StoredModel) -> None:
        from npu_bridge.models.converted import declared_shapes
        from npu_bridge.models.loaded import LoadedModel

        _check_types(stored.inputs + stored.outputs)
        self._format = FORMATS[stored.recipe.input_format]
        shapes = zip(stored.inputs, declared_shapes(stored).values(), strict=True)
        declared = [self._tensor(port, dims) for port, dims in shapes]
        for objection in stored.recipe.converters_objections():
            log.warn_once(f"A card's converter would refuse this model. {objection}")
        self.context = context
        self.process_id = os.getpid()
        self._has_ranges = stored.recipe.dynamic_key == RANGE

        def load(dump: DumpConfig | None = None) -> None:
            device = context.device
            observers = [state.current.profiling.observer(device.id)]
            with runtime.use_stream(device.private_stream()):
                options = Options(graph_run_mode=0)
                self._loaded = LoadedModel(
                    stored, options, device=device, observers=observers, dump=dump
                )

        self._has_run_trial = False
        load()
        try:
            self.description = AclModelDescription(
                stored.recipe, stored.aipp, declared, partial(self._outputs, stored), stored.outputs
            )
            dump = state.current.dump.for_model(stored.name) if state.current.dump else None
            # A trial run may have changed its state, and must be no step of a dump.
            if dump or (self._has_run_trial and self._loaded.has_effect):
                self.close()
                load(dump)
        except BaseException:
            self.close()
            raise

    def run(self, arrays: Sequence[NDArray[Any]], stream: runtime.Stream) -> list[NDArray[Any]]:
        return run_loaded("model", self._loaded, arrays, stream)

    def close(self) -> None:
        if self.process_id == os.getpid():  # A forked child lacks the threads that it would join.
            self._loaded.close()

    def _tensor(self, port: Port, dims: Sequence[int | None]) -> TensorSpec:
        layout = self._format if len(dims) in (4, 5) else FORMATS["ND"]
        return TensorSpec(
            port.card_name or port.name,
            port.dtype,
            tuple(OPEN if n is None else n for n in dims),
            layout,
        )

    def _outputs(
        self, stored: StoredModel, inputs: tuple[TensorSpec, ...]
    ) -> tuple[TensorSpec, ...]:
        device = self.context.device
        device.memory.reserve(sum(tensor.size for tensor in inputs), "a model's inputs").release()
        given = [[None if size == OPEN else size for size in tensor.dims] for tensor in inputs]
        found: Sequence[Shape] = self._loaded.output_shapes(given)
        ports = self._loaded.outputs
        unsure = [p.name for p, s in zip(ports, found, strict=True) if s is None or None in s]
        if unsure and not self._has_ranges:
            found = self._shapes_by_trial(stored, inputs, found, unsure)
        return tuple(
            self._tensor(port, (None,) if shape is None else shape)
            for port, shape in zip(ports, found, strict=True)
        )

    def _shapes_by_trial(
        self,
        stored: StoredModel,
        inputs: tuple[TensorSpec, ...],
        inferred: Sequence[Shape],
        unsure: list[str],
    ) -> Sequence[Shape]:
        """Return the outputs' shapes in a run on made-up inputs, or `inferred` if none succeeds."""
        import tensorflow.compat.v1 as tf

        from npu_bridge.models.trial import FILLINGS, is_lasting

        self._has_run_trial = True
        unproven = f"The graph does not prove the shapes of {unsure}"
        remedy = "buffers, and read their shapes with get_cur_output_dims."
        for label, value in FILLINGS.items():
            arrays = [np.full(tensor.dims, value, tensor.dtype) for tensor in inputs]
            try:
                results = self.run(arrays, self.context.device.private_stream())
            except AclError as error:
                failure, cause = str(error), error.__cause__
                if not isinstance(cause, tf.errors.OpError) or is_lasting(cause, stored):
                    sizes = [list(tensor.dims) for tensor in inputs]
                    message = f"The model cannot take inputs of the shapes {sizes}. {error}"
                    raise AclError(Status.PARSE_MODEL, message) from None
            else:
                log.warn_once(
                    f"{unproven}, so they are taken from a run on {label}. If they depend on the "
                    f"data, give larger {remedy}"
                )
                return [array.shape for array in results]
        log.warn_once(
            f"{unproven}, and the model takes neither zeros nor ones, so their sizes are given as "
            f"0. Choose the sizes of their {remedy} {failure}"
        )
        return inferred


@returns_pair(int)
def load_from_file(model_path: str | os.PathLike[str]) -> int:
    """Load an ``.om``, a SavedModel or a frozen graph."""
    return _load(current_context(), _in_file(model_path))


@returns_pair(int)
def load_from_mem(model: int, model_size: int) -> int:
    """Load an ``.om`` or a frozen graph from host memory."""
    return _load(current_context(), _in_memory(model, model_size))


@returns_pair(int)
def load_from_file_with_mem(
    model_path: str, work_ptr: int, work_size: int, weight_ptr: int, weight_size: int
) -> int:
    """Load a model. The two buffers are checked but not used, and a null one needs no size."""
    buffers = (work_ptr, work_size), (weight_ptr, weight_size)
    return _load(current_context(), _with_room(_in_file(model_path), buffers))


@returns_pair(int)
def load_from_mem_with_mem(
    model: int, model_size: int, work_ptr: int, work_size: int, weight_ptr: int, weight_size: int
) -> int:
    buffers = (work_ptr, work_size), (weight_ptr, weight_size)
    return _load(current_context(), _with_room(_in_memory(model, model_size), buffers))


@returns_values(0, 0)
def query_size(model_path: str | os.PathLike[str]) -> tuple[int, int]:
    """Return ``work_size, weight_size, ret``: an estimate of what a card's compiler would plan."""
    return _footprint(_in_file(model_path))


@returns_values(0, 0)
def query_size_from_mem(model: int, model_size: int) -> tuple[int, int]:
    return _footprint(_in_memory(model, model_size))


@releases
def unload(model_id: int) -> None:
    model = find_model(model_id)
    if stream := model.busy_stream():
        message = f"Work on {stream.name} still uses the model. Synchronize it first."
        raise AclError(Status.RT_MEMORY_FREE, message)
    state.current.handles.remove(model)
    model.close()


def find_model(model_id: object) -> AclModel:
    return state.initialized().handles.get(AclModel, model_id)


def run_loaded(
    what: str, loaded: LoadedModel, arrays: Sequence[NDArray[Any]], stream: runtime.Stream
) -> list[NDArray[Any]]:
    """Run a model or an operator. Whatever its graph raises becomes a status."""
    try:
        return loaded.run(arrays, stream)
    except runtime.DeviceError:
        raise
    except Exception as error:
        cause = brief(getattr(error, "message", error))
        raise AclError(Status.RT_MODEL_EXECUTE, f"The {what} failed: {cause}") from error


def import_tensorflow() -> None:
    if forks.has_lost_tensorflows_threads():
        raise AclError(Status.FEATURE_UNSUPPORTED, forks.NO_THREADS)
    quiet.import_tensorflow()


@contextmanager
def _reading() -> Iterator[ModuleType]:
    """Give the module that reads models, and turn its errors into statuses."""
    import_tensorflow()
    from npu_bridge.models import reading
    from npu_bridge.models.model import ModelError, ModelPathError

    try:
        yield reading
    except ModelPathError as error:
        raise AclError(Status.GE_EXEC_MODEL_PATH_INVALID, str(error)) from None
    except ModelError as error:
        raise AclError(Status.PARSE_MODEL, str(error)) from None


def _in_file(path: object) -> StoredModel:
    if not isinstance(path, str | bytes | os.PathLike):
        raise invalid("model_path", "a path", path)
    with _reading() as reader:
        return reader.read_model(path)


def _in_memory(pointer: object, model_size: object) -> StoredModel:
    if not 0 < (size := integer("model_size", model_size)) < 2**31:
        message = f"model_size must be at least 1 and less than 2 GiB. Received: {size}"
        raise AclError(Status.GE_EXEC_MODEL_DATA_SIZE_INVALID, message)
    data = state.current.memory.host_region(pointer, size).to_bytes()
    with _reading() as reader:
        return reader.parse_model(data)


def _footprint(stored: StoredModel) -> tuple[int, int]:
    from npu_bridge.models.footprint import footprint

    with _reading():
        return footprint(stored)


def _with_room(stored: StoredModel, buffers: Sequence[tuple[int, int]]) -> StoredModel:
    needs = zip(("work", "weight"), buffers, _footprint(stored), strict=True)
    for name, (pointer, size), needed in needs:
        if integer(f"{name}_ptr", pointer):
            integer(f"{name}_size", size, needed)
            state.current.memory.region(f"{name}_ptr", pointer, size, write=True)
    return stored


def _check_types(ports: Sequence[Port]) -> None:
    for port in ports:
        if port.dtype.name not in DATA_TYPES:
            held = "strings" if port.dtype.hasobject else port.dtype
            raise AclError(
                Status.FEATURE_UNSUPPORTED,
                f"{show(port.name)} holds {held}, which a data buffer cannot. Export a model of "
                "plain numbers, or give atc other inputs and outputs.",
            )


def _load(context: AclContext, stored: StoredModel) -> int:
    with _reading():
        model = AclModel(context, stored)
    try:
        with bookkeeping:  # Another thread may have finalized meanwhile.
            return state.initialized().handles.add(model)
    except AclError:
        model.close()
        raise
