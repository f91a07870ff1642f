"""Works out whether a dataset ends on a short batch, without running the model that far."""

from __future__ import annotations

import contextlib
import time
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compat.tf1 import internals
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, node_name, tensor_name
from npu_bridge.graph.walks import origin_of
from npu_bridge.options import Options

_COUNTING_SECONDS, _ROWS_PER_RUN = 5, 256
_IGNORE_STATE = 1
#: The position of the batch size among each op's inputs. ``drop_remainder`` is the last input.
_SIZE_AT = {
    **dict.fromkeys(("BatchDatasetV2", "PaddedBatchDatasetV2", "ParallelBatchDataset"), 1),
    **dict.fromkeys(("MapAndBatchDataset", "ExperimentalMapAndBatchDataset"), -3),
}
_KEEPS_COUNT = facts.Ops("""
    CacheDataset Identity MapDataset ModelDataset OptimizeDataset OptionsDataset ParallelMapDataset
    PrefetchDataset ShuffleDataset
""")
_KEEPS_BATCHES = _KEEPS_COUNT | facts.Ops(
    "RepeatDataset ShuffleAndRepeatDataset SkipDataset TakeDataset ZipDataset"
)


class ShortBatch(NamedTuple):
    size: int
    #: The rows of the dataset before it is batched, or None if they could not be counted.
    rows: int | None

    @property
    def kind(self) -> str:
        return "unknown-shape" if self.rows is None else "changing-shape"

    def __str__(self) -> str:
        if self.rows is None:
            return f"ends on a short batch, unless {self.size} divides its uncounted rows"
        full, rest = divmod(self.rows, self.size)
        return f"ends on a short batch, number {full + 1:,}, with {rest} of {self.size} rows"


def of_reader(
    step: StepGraph, reader: tf.NodeDef, datasets: dict[str, tuple[str, dict[str, Any]]]
) -> ShortBatch | None:
    """Return the short batch of `reader`'s dataset, or None if there is none that can be seen."""
    iterator = origin_of(step.device_graph.inlined.nodes, reader.input[0])
    if iterator.op != "OneShotIterator" and iterator.name not in datasets:
        return None
    try:
        whole = step.device_graph.graph.as_graph_def()
    except ValueError:  # The graph is over 2 GB.
        return None
    if iterator.op == "OneShotIterator":
        whole, root = internals.function_as_graph(whole, iterator.attr["dataset_factory"].func.name)
        return _of_dataset(whole, root, {})
    return _of_dataset(whole, *datasets[iterator.name])


def of_eager_dataset(dataset: Any) -> ShortBatch | None:
    specs = tf.nest.flatten(dataset.element_spec)
    shapes = (spec.shape for spec in specs if isinstance(spec, tf.TensorSpec))
    if not any(shape.rank and shape[0] is None for shape in shapes):
        return None
    try:
        serialized = tf.raw_ops.DatasetToGraphV2(
            input_dataset=tf.data.experimental.to_variant(dataset),
            external_state_policy=_IGNORE_STATE,
            strip_device_assignment=True,
        )
    except tf.errors.OpError:  # It is over 2 GB, or has a source that cannot be written out.
        return None
    whole = tf.GraphDef.FromString(serialized.numpy())
    (result,) = (node for node in whole.node if node.op == "_Retval")
    return _of_dataset(whole, result.input[0], {})


def _of_dataset(whole: tf.GraphDef, root: str, fed: dict[str, Any]) -> ShortBatch | None:
    nodes = {node.name: node for node in whole.node}

    def upstream(source: str, passed: facts.Ops) -> tf.NodeDef:
        node = nodes[node_name(source)]
        return upstream(node.input[0], passed) if node.op in passed else node

    batcher = upstream(root, _KEEPS_BATCHES)
    if batcher.op not in _SIZE_AT:
        return None
    inputs, rows = data_inputs(batcher), upstream(batcher.input[0], _KEEPS_COUNT)
    end = upstream(root, _KEEPS_COUNT)
    part = tf.graph_util.extract_sub_graph(whole, [node_name(root)])
    kept = {node.name for node in part.node}
    fed = {name: value for name, value in fed.items() if node_name(name) in kept}
    with tf.Graph().as_default() as graph, contextlib.closing(_HostSession(graph, fed)) as session:
        tf.import_graph_def(part, name="")
        variants = [graph.get_tensor_by_name(tensor_name(name)) for name in (rows.name, end.name)]
        counts = [tf.raw_ops.DatasetCardinality(input_dataset=x).name for x in variants]
        try:
            size, drops, count, batches = session.run(
                [inputs[_SIZE_AT[batcher.op]], inputs[-1], *counts]
            )
        except tf.errors.OpError:  # It needs the script's variables or tables.
            return None
        if drops or count == tf.data.experimental.INFINITE_CARDINALITY:
            return None
        if count == tf.data.experimental.UNKNOWN_CARDINALITY:
            bodies = (node for function in whole.library.function for node in function.node_def)
            # Counting could exhaust a generator that the script still needs.
            is_generated = any(node.op == "GeneratorDataset" for node in bodies)
            if is_generated or (count := session.count(variants[0])) is None:
                return ShortBatch(int(size), None)
    is_reached = batches < 0 or batches > count // size
    is_short = count % size and count > size
    return ShortBatch(int(size), int(count)) if is_short and is_reached else None


class _HostSession:
    """Runs parts of a dataset on the host, unseen by the script and its report."""

    def __init__(self, graph: tf.Graph, fed: dict[str, Any]) -> None:
        self._fed = fed
        self._session = DeviceSession(
            graph, Options(), device=runtime.host_device(), enforce_memory=False
        )

    def run(self, fetches: list[str], targets: tuple[str, ...] = ()) -> list[Any]:
        signature = Signature(tuple(self._fed), tuple(map(tensor_name, fetches)), targets)
        return self._session.run(signature, list(self._fed.values()))

    def count(self, variant: tf.Tensor) -> int | None:
        attrs = variant.op.node_def.attr
        types = attrs["output_types"].list.type or [tf.string]  # File readers have no attribute.
        form = tuple(tf.TensorSpec(None, dtype) for dtype in types)
        rows = tf.data.experimental.from_variant(variant, form)
        counts = rows.map(lambda *_: 1).batch(_ROWS_PER_RUN).map(tf.size)
        iterator = tf.data.make_initializable_iterator(counts)
        count, total, deadline = iterator.get_next().name, 0, time.monotonic() + _COUNTING_SECONDS
        try:
            self.run([], (iterator.initializer.name,))
            while time.monotonic() < deadline:
                total += int(self.run([count])[0])
        except tf.errors.OutOfRangeError:
            return total
        except tf.errors.OpError:
            pass
        return None

    def close(self) -> None:
        self._session.close()
