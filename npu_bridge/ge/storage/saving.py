"""Writes graphs and their weights to a folder."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.base import files
from npu_bridge.base.locks import lock_folder
from npu_bridge.base.messages import must_be, show
from npu_bridge.ge.parts import cut_out
from npu_bridge.ge.program import Shard
from npu_bridge.ge.session_graph import SessionGraph
from npu_bridge.ge.storage import manifest
from npu_bridge.ge.storage.folder import MANIFEST, committed, replacing_files
from npu_bridge.ge.storage.weights_file import write_weights
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.ge.tensors import infer_tensors
from npu_bridge.ge.variables import slice_of
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import make_node
from npu_bridge.options import rules


def checked_folder(file_path: object) -> Path | None:
    """Check the folder to save to. Returns None for an empty path, which asks for no files."""
    text = rules.Path().check("file_path", file_path)
    if not text:
        return None
    folder = Path(text)
    existing = folder if os.path.lexists(folder) else folder.parent
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        raise ValueError(must_be("file_path", "a folder to write to, or a new one in such", text))
    return folder


def save(folder: Path, graphs: Sequence[SessionGraph]) -> None:
    """Save `graphs`. Those saved there before stay, but for those of the same id and name."""
    folder.mkdir(exist_ok=True)
    with lock_folder(folder):
        earlier = manifest.read_manifest(folder) if committed(folder, MANIFEST).exists() else []
        names = {graph.original_id: graph.name for graph in graphs}
        kept = [record for record in earlier if record["id"] not in names]
        replaced = [record for record in earlier if record["id"] in names]
        for record in replaced:
            if record["name"] != names[record["id"]]:
                raise ValueError(
                    f"{show(str(folder))} holds another graph with the id {record['id']}, "
                    f"{show(record['name'])}. Choose another folder, or another id."
                )
        number = 1 + max((record["save"] for record in kept), default=0)
        obsolete = [name for record in replaced for name in record["files"]]
        _refuse_to_overwrite_others(folder, graphs, obsolete)
        with replacing_files(folder, obsolete) as staging:
            records = [_write(staging, graph, number) for graph in graphs]
            manifest.write_manifest(staging, kept + records)


def _refuse_to_overwrite_others(
    folder: Path, graphs: Sequence[SessionGraph], own: list[str]
) -> None:
    results = [name for graph in graphs for name in graph.results()]
    suffixes = (manifest.GRAPH_SUFFIX, manifest.WEIGHTS_SUFFIX)
    for name in map("".join, itertools.product(results, suffixes)):
        if name not in own and os.path.lexists(committed(folder, name)):
            raise ValueError(
                f"{show(str(folder / name))} would be overwritten, and no earlier save wrote it. "
                "Move it, or choose another folder."
            )


def _write(folder: Path, graph: SessionGraph, number: int) -> manifest.Record:
    program, digests = graph.program, dict[str, str]()
    for name, nodes in _results(graph):
        graph_path = folder / (name + manifest.GRAPH_SUFFIX)
        weights_path = folder / (name + manifest.WEIGHTS_SUFFIX)
        files.write_bytes(
            graph_path, program.graph_def(nodes).SerializeToString(deterministic=True)
        )
        write_weights(weights_path, _values(graph, nodes))
        digests |= {path.name: manifest.digest(path) for path in (graph_path, weights_path)}
    return manifest.Record(
        id=graph.original_id,
        name=graph.name,
        save=number,
        inputs=[argument._asdict() for argument in program.inputs],
        outputs=list(program.outputs),
        targets=list(program.targets),
        layout=program.layout._asdict(),
        precision_mode=graph.precision_mode,
        files=digests,
    )


def _results(graph: SessionGraph) -> Iterator[tuple[str, list[tf.NodeDef]]]:
    program = graph.program
    tensors = infer_tensors(program)
    structure = GraphStructure(program, tensors)
    shards = {n: program.shards.get(n, Shard()) for n in program.nodes if n in structure.atom_of}
    for name, shard in graph.results().items():
        members = [member for member in shards if shard in (None, shards[member])]
        piece_of = dict.fromkeys(shards) if shard is None else shards
        nodes = {n.name: n for n in cut_out(program, structure, tensors, members, piece_of)}
        for member in members:
            nodes[member].attr[manifest.SHARD_TAG].list.i[:] = shards[member]
        if shard in (None, Shard()):  # Inputs that nothing reads must be somewhere.
            roots = [root for root in program.roots if root in structure.floating]
            for root in (*structure.floating_sources(roots), *roots):
                nodes.setdefault(root, program.nodes[root])
        yield name, list(nodes.values()) or [make_node("npu_idle", "NoOp")]


def _values(graph: SessionGraph, nodes: list[tf.NodeDef]) -> Iterator[tuple[str, NDArray[Any]]]:
    for node in nodes:
        if node.op in facts.VARIABLES:
            held = slice_of(node)
            if (value := graph.stores.of(held).share_of(held)) is not None:
                yield node.name, value
