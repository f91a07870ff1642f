"""Loads a model and runs it once, so that ``atc`` refuses one that cannot run."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.base.messages import brief, show
from npu_bridge.engine.opening import is_being_checked
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, data_inputs, node_name, user_name
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.converted import gear_shapes
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.om.recipe import RANGE
from npu_bridge.options import Options

#: What every element of a made-up input is, in the order in which they are tried.
FILLINGS = (0, 1)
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
    loaded = LoadedModel(plain, Options(graph_run_mode=0), device=runtime.host_device())
    inner = (node for function in graph.library.function for node in function.node_def)
    with contextlib.closing(loaded):
        if any(node.op in _NOT_TO_RUN for node in (*graph.node, *inner)):
            return
        shapes = _smallest_shapes(model)
        if (error := _failure(loaded, shapes)) is None:
            return
    nodes = {node.name: node for node in graph.node}
    failed = nodes.get(user_name(error.node_def.name)) if error.node_def else None
    where = f" at {show(failed.name)} ({failed.op})" if failed else ""
    cause, sizes = brief(error.message), show([list(dims) for dims in shapes])
    is_fixed = model.recipe.dynamic_key != RANGE
    if isinstance(error, _LASTING) or (
        is_fixed and failed and not _depends_on_values(failed, nodes, Schema(model.graph))
    ):
        raise ModelError(f"The model cannot run. With inputs of {sizes} it fails{where}: {cause}")
    log.warn(
        f"The model fails{where} on zeros and on ones of the shapes {sizes}. It will run only if "
        f"real inputs avoid this: {cause}"
    )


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
    for value in FILLINGS:
        pairs = zip(loaded.inputs, shapes, strict=True)
        try:
            loaded.run([np.full(dims, value, port.dtype) for port, dims in pairs])
        except tf.errors.OpError as error:
            failure = error
        else:
            return None
    return failure


def _depends_on_values(failed: tf.NodeDef, nodes: Nodes, schema: Schema) -> bool:
    """Whether other numbers in the inputs could let the node `failed` succeed.

    They could if it checks its floats, or if it or an op before it takes an integer that follows
    from an input's values, which may be an index or a size.
    """
    upstream = needed_by(nodes, [failed.name])
    readers: dict[str, list[tf.NodeDef]] = {name: [] for name in upstream}
    for name in upstream:
        for source in data_inputs(nodes[name]):
            readers[node_name(source)].append(nodes[name])
    origins = facts.RANDOM | facts.Ops("Placeholder")
    varying = reachable(
        (name for name in upstream if nodes[name].op in origins),
        lambda name: (n.name for n in readers[name] if n.op not in facts.READS_NO_VALUES),
    )
    types = (
        dtype for name in varying - {failed.name} for dtype in schema.output_types(nodes[name])
    )
    if not all(tf.as_dtype(dtype).is_floating for dtype in types):
        return True
    return failed.name in varying and failed.op not in _TAKE_ANY_FLOATS
