"""Opens saved graphs, to run them without the session that made them."""

from __future__ import annotations

import dataclasses
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.locks import lock_folder
from npu_bridge.base.messages import must_be, show
from npu_bridge.ge.errors import GeError, as_ge_error
from npu_bridge.ge.execution import Inputs, Stores
from npu_bridge.ge.parts import join
from npu_bridge.ge.program import Input, Program, Shard, ShardLayout, in_working_order
from npu_bridge.ge.session_graph import SessionGraph
from npu_bridge.ge.storage import manifest
from npu_bridge.ge.storage.folder import MANIFEST, committed
from npu_bridge.ge.storage.weights_file import read_weights
from npu_bridge.ge.store import Store
from npu_bridge.ge.variables import VariableSlice
from npu_bridge.options import rules


class ShardedModel:
    """The graphs of a folder. `load_sharded` makes it. Calls from threads run one at a time."""

    def __init__(self, graphs: Iterable[SessionGraph]) -> None:
        self._graphs = {graph.original_id: graph for graph in graphs}
        self._lock = threading.Lock()
        weakref.finalize(self, _release, self._graphs).atexit = False

    def graph_ids(self) -> list[int]:
        """Return the ids that the graphs had before they were sharded."""
        return list(self._graphs)

    @as_ge_error()
    def run(self, original_id: int, inputs: Inputs = ()) -> list[NDArray[Any]]:
        """Run as `Session.run_graph` does. Changes to variables last until `close`, in memory."""
        rules.Integer(0).check("original_id", original_id)
        with self._lock:
            if original_id not in self._graphs:
                raise GeError(
                    f"There is no graph {show(original_id)}. There are {self.graph_ids()}."
                )
            return self._graphs[original_id].run(inputs)

    def close(self) -> None:
        with self._lock:
            _release(self._graphs)

    def __enter__(self) -> ShardedModel:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@as_ge_error()
def load_sharded(directory: str | bytes | os.PathLike[str]) -> ShardedModel:
    """Open what `Session.save_graphs_to_pb` wrote. Each part will run on its own device.

    Raises:
        GeError: A file is missing or damaged. It is named.
    """
    folder = Path(rules.Path().check("directory", directory))
    if not os.path.isdir(folder):
        raise GeError(must_be("directory", "a folder that exists", str(folder)))
    shared: dict[int, Store] = defaultdict(Store)
    with lock_folder(folder, shared=True):
        records = manifest.read_manifest(folder)
        for record in records:
            _verify(folder, record)
        try:
            return ShardedModel([_load(folder, r, Stores(shared[r["save"]])) for r in records])
        except (KeyError, IndexError, TypeError) as error:
            raise GeError(
                f"{show(str(folder / MANIFEST))} does not match its files: {show(error)}"
            ) from None


def _verify(folder: Path, record: manifest.Record) -> None:
    for name, expected in record["files"].items():
        path, what = committed(folder, name), f"The file {show(name)} of {show(str(folder))}"
        if not path.is_file():
            raise GeError(f"{what} is missing.")
        if manifest.digest(path) != expected:
            raise GeError(f"{what} is damaged: it is not as it was saved.")


def _load(folder: Path, record: manifest.Record, stores: Stores) -> SessionGraph:
    paths = [committed(folder, name) for name in record["files"]]
    parts = [tf.GraphDef.FromString(p.read_bytes()) for p in paths if p.suffix == ".pb"]
    nodes = join(node for part in parts for node in part.node)
    layout = ShardLayout(**{**record["layout"], "devices": tuple(record["layout"]["devices"])})
    shards = {
        name: Shard(*node.attr[manifest.SHARD_TAG].list.i)
        for name, node in nodes.items()
        if manifest.SHARD_TAG in node.attr
    }
    for shard in shards.values():
        runtime.get_device(layout.device_of(shard))
    program = Program(
        {},
        tf.GraphDef(library=parts[0].library, versions=parts[0].versions),
        tuple(Input(**argument) for argument in record["inputs"]),
        tuple(record["outputs"]),
        tuple(record["targets"]),
        layout,
        shards,
    )
    program = dataclasses.replace(program, nodes=in_working_order(nodes, program.roots))
    weights = (read_weights(path, nodes) for path in paths if path.suffix != ".pb")
    _assemble((pair for pairs in weights for pair in pairs), stores)
    return SessionGraph(record["name"], record["id"], program, stores, record["precision_mode"])


def _assemble(slices: Iterable[tuple[VariableSlice, NDArray[Any]]], stores: Stores) -> None:
    """Join slices into whole variables. A graph that has one slice of a variable has them all."""
    wholes: dict[str, NDArray[Any]] = {}
    for held, value in slices:
        if held.name not in wholes:
            shape: Any = held.whole_shape
            wholes[held.name] = np.empty(shape, held.dtype) if held.region else value
            stores.of(held).update({held.name: wholes[held.name]})
        if wholes[held.name] is not value:
            wholes[held.name][(*held.region, ...)] = value


def _release(graphs: dict[int, SessionGraph]) -> None:
    while graphs:
        graph = graphs.popitem()[1]
        graph.unload(keep_variables=False)
        graph.stores.shared.clear()
