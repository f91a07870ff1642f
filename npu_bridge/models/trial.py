"""Loads a model and runs it once, so that ``atc`` refuses one that cannot run."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.base.messages import brief, show
from npu_bridge.engine.opening import is_being_checked
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import user_name
from npu_bridge.graph.traversal import reachable
from npu_bridge.models.converted import gear_shapes
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.om.recipe import RANGE
from npu_bridge.options import Options

#: What every element of a made-up input is, in the order in which they are tried.
FILLINGS = {"zeros": 0, "ones": 1}
_LOOPS = facts.ENTERS | facts.LOOPING_CALLS
#: On made-up inputs a loop may never end, and the others would wait, print or write a file.
_NOT_TO_RUN = _LOOPS | facts.BLOCKS | facts.CHECKPOINTS | facts.Ops("Print WriteFile")
#: Whatever numbers they are given as floats, they fail only for their shapes and attributes.
_TAKE_ANY_FLOATS = facts.CUBE | facts.MOVES | facts.SELECTS | facts.WORKS_IN_PLACE
_TAKE_ANY_FLOATS |= facts.ACCUMULATES | facts.Ops("AvgPool AvgPool3D MaxPool MaxPool3D")
_TAKE_ANY_FLOATS -= facts.Ops("CheckNumerics")
#: The errors that no other input would avoid.
_LASTING = (tf.errors.NotFoundError, tf.errors.FailedPreconditionError)


def try_out(model: StoredModel, graph: tf.GraphDef) -> None:
    """Load `model`, which was read from `graph`, and run it at its smallest size.

    A failure that the made-up inputs may have caused is only a warning.

    Raises:
        ModelError: It cannot be loaded, or no input would let it run.
    """
    if is_being_checked():  # The trial would be reported as a run of the user's program.
        return
    plain = StoredModel(model.name, model.graph, model.inputs, model.outputs, model.setup)
    # A host with a device's room, so that a model that fits none is refused, and not run.
    room = max(runtime.device_memory(), model.recipe.chip.memory if model.recipe.chip else 0)
    try:
        host = runtime.Device(runtime.HOST_ID, room)
        loaded = LoadedModel(plain, Options(graph_run_mode=0), device=host)
    except runtime.OutOfMemoryError as error:
        raise ModelError(f"The model fits no device. {error}") from None
    inner = (node for function in graph.library.function for node in function.node_def)
    with contextlib.closing(loaded):
        if any(node.op in _NOT_TO_RUN for node in (*graph.node, *inner)):
            return
        shapes = _smallest_shapes(model)
        if (failure := _failure(loaded, shapes)) is None:
            return
    failed = _failed_op(failure, model)
    where = f" at {show(failed.name)} ({failed.type})" if failed else ""
    cause, sizes = brief(failure.message.partition("\n")[0]), show([list(dims) for dims in shapes])
    if is_lasting(failure, model):
        raise ModelError(f"The model cannot run. With inputs of {sizes} it fails{where}: {cause}")
    log.warn(
        f"The model fails{where} on zeros and on ones of the shapes {sizes}. It will run only if "
        f"real inputs avoid this: {cause}"
    )


def is_lasting(error: tf.errors.OpError, model: StoredModel) -> bool:
    """Whether `model` would fail with `error` whatever numbers its inputs hold."""
    if isinstance(error, _LASTING):
        return True
    failed = None if model.recipe.dynamic_key == RANGE else _failed_op(error, model)
    return failed is not None and not _depends_on_values(failed, set(model.tensors()[0]))


def _failed_op(error: tf.errors.OpError, model: StoredModel) -> tf.Operation | None:
    blamed = re.search(r"\{\{node (\S+)\}\}", error.message)
    try:
        return model.graph.get_operation_by_name(user_name(blamed[1])) if blamed else None
    except (KeyError, ValueError):  # It is inside a function, or a rewrite has made it.
        return None


def _smallest_shapes(model: StoredModel) -> list[Sequence[int]]:
    gear = min(gear_shapes(model), key=lambda shapes: sum(map(math.prod, shapes)))
    ranges = model.recipe.input_shape_range
    return [
        [max(least, 1) for least, _ in ranges[port.name]] if port.name in ranges else dims
        for port, dims in zip(model.inputs, gear, strict=True)
    ]


def _failure(loaded: LoadedModel, shapes: Iterable[Sequence[int]]) -> tf.errors.OpError | None:
    """Return the last error if the model fails on each of the `FILLINGS`."""
    failure = None
    for value in FILLINGS.values():
        pairs = zip(loaded.inputs, shapes, strict=True)
        try:
            loaded.run([np.full(dims, value, port.dtype) for port, dims in pairs])
        except tf.errors.OpError as error:
            failure = error
        else:
            return None
    return failure


def _depends_on_values(failed: tf.Operation, fed: set[tf.Tensor]) -> bool:
    """Whether other numbers in the inputs could let the op `failed` succeed.

    They could if it checks its floats, or if it or an op before it takes an integer that follows
    from an input's values, which may be an index or a size.
    """
    upstream = reachable(
        [failed], lambda op: [*(x.op for x in op.inputs if x not in fed), *op.control_inputs]
    )
    taken = {x for op in upstream for x in op.inputs}

    def computed_from(x: tf.Tensor) -> list[tf.Tensor]:
        readers = (op for op in x.consumers() if op.type not in facts.READS_NO_VALUES)
        return [y for op in readers for y in op.outputs if y in taken]

    varying = reachable((x for x in taken if x in fed or x.op.type in facts.RANDOM), computed_from)
    if not all(x.dtype.is_floating for x in varying):
        return True
    return failed.type not in _TAKE_ANY_FLOATS and any(x in varying for x in failed.inputs)
