"""``Session``: holds graphs by id, and runs, shards and saves them."""

from __future__ import annotations

import dataclasses
import itertools
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log
from npu_bridge.base.messages import must_be, show
from npu_bridge.ge import settings
from npu_bridge.ge.errors import SUCCESS, GeError, as_ge_error
from npu_bridge.ge.execution import Inputs, Stores
from npu_bridge.ge.graph import Graph
from npu_bridge.ge.planning.report import ShardingReport
from npu_bridge.ge.planning.request import read_request
from npu_bridge.ge.planning.search import shard
from npu_bridge.ge.program import ShardLayout
from npu_bridge.ge.session_graph import SessionGraph
from npu_bridge.ge.storage.saving import checked_folder, save
from npu_bridge.ge.store import Store
from npu_bridge.models.weights import WEIGHT_SUFFIX
from npu_bridge.options.rules import Integer

FilePath = str | bytes | os.PathLike[str]

_check_id = Integer(0, 2**32 - 1).check
#: Far from the ids that callers pick, since adding a graph under an id in use adds nothing.
_FIRST_NEW_ID = 1_000_000


class _Entry(NamedTuple):
    name: str
    graph: SessionGraph
    #: The object that was added, until it is sharded.
    source: Graph | None = None


class Session:
    """Runs and shards graphs, which share variables by name.

    A call that fails raises `GeError`, and changes nothing.

    Args:
        options: ``ge.enableGraphParallel``, ``ge.graphParallelOptionPath`` and the others that
            docs/sharding.md lists.
    """

    @as_ge_error()
    def __init__(self, options: Mapping[str, object] | None = None) -> None:
        self._settings = settings.read_settings(options)
        self._variables = Store()
        self._entries: dict[int, _Entry] = {}
        self._new_ids: dict[int, list[int]] = {}
        self._unused_ids = itertools.count(_FIRST_NEW_ID)
        self._lock = threading.RLock()
        self._running = threading.Lock()
        weakref.finalize(self, _release, self._entries, self._variables).atexit = False

    @as_ge_error()
    def add_graph(self, graph_id: int, graph: Graph) -> int:
        """Add a graph. An id that is in use keeps its graph, with a warning."""
        graph_id = _check_id("graph_id", graph_id)
        if not isinstance(graph, Graph):
            raise TypeError(must_be("graph", "a ge.Graph", graph))
        with self._lock:
            if graph_id in self._entries:
                log.warn(f"The id {graph_id} keeps the graph {show(self._entries[graph_id].name)}.")
                return SUCCESS
            self._refuse_if_sharded(graph_id)
            for other_id, entry in self._entries.items():
                if entry.source is graph:
                    raise GeError(f"The graph {show(graph.name)} is already added, as {other_id}.")
            program, values = graph._source  # noqa: SLF001
            program = dataclasses.replace(program, layout=ShardLayout((self._settings.device_id,)))
            stores, precision = self._store(graph.name, values), self._settings.precision_mode
            held = SessionGraph(graph.name, graph_id, program, stores, precision)
            self._entries[graph_id] = _Entry(graph.name, held, graph)
            self._new_ids.pop(graph_id, None)
        return SUCCESS

    @as_ge_error()
    def run_graph(self, graph_id: int, inputs: Inputs = ()) -> list[NDArray[Any]]:
        """Give the outputs for `inputs`, a list or a dict. The id of any part runs every part."""
        if not self._running.acquire(blocking=False):
            raise GeError("The session is already running a graph. Calls must not overlap.")
        try:
            with self._lock:
                return self._whole(self._entry(graph_id).graph).run(inputs)
        finally:
            self._running.release()

    @as_ge_error()
    def remove_graph(self, graph_id: int) -> int:
        """Remove a graph. The variables that it shared stay in the session."""
        with self._lock:
            self._entry(graph_id).graph.unload()
            del self._entries[graph_id]
        return SUCCESS

    def graph_ids(self) -> list[int]:
        """Return the ids, in the order in which the graphs were added."""
        with self._lock:
            return list(self._entries)

    @as_ge_error()
    def graph_name(self, graph_id: int) -> str:
        with self._lock:
            return self._entry(graph_id).name

    @as_ge_error()
    def sharded_ids(self, original_id: int) -> list[int]:
        """Return the ids of the graphs that took the place of this one."""
        with self._lock:
            if not (new_ids := self._successors(original_id)):
                raise GeError(
                    f"The session holds no graph that was sharded from {show(original_id)}."
                )
            return new_ids

    @as_ge_error()
    def report(self, original_id: int) -> ShardingReport:
        """Return what each part of a sharded graph holds, computes and sends."""
        with self._lock:
            report = self._entries[self.sharded_ids(original_id)[0]].graph.report
        assert report is not None
        return report

    @as_ge_error()
    def shard_graphs(self) -> int:
        """Replace each graph that is not yet sharded with its results, under new ids."""
        with self._lock:
            self._replace(self._plan())
        return SUCCESS

    @as_ge_error()
    def save_graphs_to_pb(self, file_path: FilePath) -> int:
        """Write every graph, with its weights, to the folder `file_path`, unless that is empty."""
        folder = checked_folder(file_path)
        with self._lock:
            if folder is not None:
                save(folder, self._graphs({}))
        return SUCCESS

    @as_ge_error()
    def shard_graphs_to_file(self, file_path: FilePath = "./") -> int:
        """Do `shard_graphs` and `save_graphs_to_pb` as one step."""
        log.warn_once(
            "The vendor has deprecated shard_graphs_to_file. Call shard_graphs() and then "
            "save_graphs_to_pb()."
        )
        folder = checked_folder(file_path)
        with self._lock:
            sharded = self._plan()
            if folder is not None:
                save(folder, self._graphs(sharded))
            self._replace(sharded)
        return SUCCESS

    def close(self) -> None:
        """Drop every graph and variable, and release the devices' memory."""
        with self._lock:
            _release(self._entries, self._variables)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _store(self, graph_name: str, values: Mapping[str, NDArray[Any]]) -> Stores:
        """Store the values that come with a graph, unless they conflict with the session's."""
        own = {name: value for name, value in values.items() if name.endswith(WEIGHT_SUFFIX)}
        shared = {name: value for name, value in values.items() if name not in own}
        for name, value in shared.items():
            held = self._variables.get(name)
            if held is not None and not np.array_equal(held, value, value.dtype.kind == "f"):
                raise GeError(
                    f"The graph {show(graph_name)} brings a value for the variable {show(name)}, "
                    "and the session has another. Graphs share variables by name: use a second "
                    "session."
                )
        stores = Stores(self._variables)
        stores.own.update(own)
        stores.shared.update(shared)
        return stores

    def _entry(self, graph_id: int) -> _Entry:
        if _check_id("graph_id", graph_id) not in self._entries:
            self._refuse_if_sharded(graph_id)
            raise GeError(f"The session has no graph {graph_id}. It has {list(self._entries)}.")
        return self._entries[graph_id]

    def _successors(self, original_id: int) -> list[int]:
        new_ids = self._new_ids.get(original_id, ())
        return [i for i in new_ids if i in self._entries and self._entries[i].source is None]

    def _refuse_if_sharded(self, graph_id: int) -> None:
        if new_ids := self._successors(graph_id):
            names = ", ".join(f"{i} ({self._entries[i].name})" for i in new_ids)
            raise GeError(f"The graph {graph_id} has been sharded. In its place: {names}.")

    def _whole(self, graph: SessionGraph) -> SessionGraph:
        if graph.is_spmd:
            held = {entry.name for entry in self._entries.values() if entry.graph is graph}
            if missing := [name for name in graph.results() if name not in held]:
                raise GeError(f"The graph {show(graph.name)} lacks its removed parts {missing}.")
        return graph

    def _graphs(self, sharded: Mapping[int, SessionGraph]) -> list[SessionGraph]:
        graphs = (sharded.get(i) or self._whole(e.graph) for i, e in self._entries.items())
        return list(dict.fromkeys(graphs))

    def _plan(self) -> dict[int, SessionGraph]:
        given = self._settings
        if not given.is_enabled:
            log.warn_once(f"Nothing is sharded, since {settings.ENABLE} is not '1'.")
            return {}
        request, sharded = read_request(given.option_path, given.device_list), {}
        for graph_id, (name, graph, source) in self._entries.items():
            if source is not None:
                program, report = shard(name, graph.program, request)
                sharded[graph_id] = dataclasses.replace(
                    graph, program=program, is_spmd=given.is_spmd, report=report
                )
        return sharded

    def _replace(self, sharded: Mapping[int, SessionGraph]) -> None:
        if not sharded:
            return
        for graph_id in sharded:
            self._entries[graph_id].graph.unload()
        self._variables.uncharge()
        for graph_id, graph in sharded.items():
            free_ids = (i for i in self._unused_ids if i not in self._entries and i not in sharded)
            entries = {next(free_ids): _Entry(name, graph) for name in graph.results()}
            del self._entries[graph_id]
            self._entries |= entries
            self._new_ids[graph_id] = list(entries)


def _release(entries: dict[int, _Entry], variables: Store) -> None:
    while entries:
        entries.popitem()[1].graph.unload(keep_variables=False)
    variables.clear()
