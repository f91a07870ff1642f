"""Finds what fills the lookup tables of a frozen graph, and moves their files into the graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import brief, show
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, make_const, make_node, node_name
from npu_bridge.graph.walks import needed_by, origin_of
from npu_bridge.models.model import ModelFormatError

#: Cannot be read until they are filled. A mutable table starts empty.
_STATIC_TABLES = facts.Ops("HashTable")
_READS_FILE = facts.Ops("InitializeTableFromTextFile")
#: A frozen graph has no values for them when it is loaded.
_UNAVAILABLE = facts.CHECKPOINTS | facts.VARIABLES | facts.Ops("Placeholder")


def initializers(nodes: Nodes, needed: Collection[str]) -> list[str]:
    """Return the nodes that must run once, to fill the tables among the `needed` nodes."""
    used = {_key(nodes[name]) for name in needed if "key_dtype" in nodes[name].attr}
    return [
        name
        for name, node in nodes.items()
        if node.op in facts.FILLS_TABLE
        and name not in needed
        and _key(_table_of(nodes, node)) in used
        and not any(nodes[source].op in _UNAVAILABLE for source in needed_by(nodes, [name]))
    ]


def require_filled(frozen: tf.GraphDef, nodes: Nodes, run: Collection[str], what: str) -> None:
    """Refuse a graph if the nodes that `run` hold a table which none of them fills."""
    if any(node.op in facts.FILLS_TABLE for f in frozen.library.function for node in f.node_def):
        return  # Which table a function fills shows only when it runs.
    fills = (nodes[name] for name in run if nodes[name].op in facts.FILLS_TABLE)
    filled = {_key(_table_of(nodes, fill)) for fill in fills}
    for name in sorted(run):
        if nodes[name].op in _STATIC_TABLES and _key(nodes[name]) not in filled:
            raise ModelFormatError(
                f"{what} has nothing that fills the lookup table {show(name)}. Freeze it with "
                "'init_all_tables' among the outputs, or cut it after the lookup."
            )


def embed_files(graph: tf.GraphDef, what: str) -> None:
    """Fill from constants each table that `graph` fills from a file, so that it stands alone."""
    nodes = {node.name: node for node in graph.node}
    for fill in [node for node in graph.node if node.op in _READS_FILE]:
        table = _table_of(nodes, fill)
        suffix = "V2" if table.op.endswith("V2") else ""
        keys, values = (tf.as_dtype(table.attr[a].type) for a in ("key_dtype", "value_dtype"))
        export = make_node(
            f"{fill.name}/npu_export",
            f"LookupTableExport{suffix}",
            [table.name, f"^{fill.name}"],
            Tkeys=keys,
            Tvalues=values,
        )
        sources = (nodes[name] for name in needed_by(nodes, [fill.name]))
        found = _entries(graph, sources, export, f"{what} cannot fill {show(table.name)}")
        entries = [
            make_const(f"{fill.name}/npu_keys", [key for key, _ in found], keys),
            make_const(f"{fill.name}/npu_values", [value for _, value in found], values),
        ]
        inputs = [table.name, *(node.name for node in entries)]
        op = f"InitializeTable{suffix}"
        fill.CopyFrom(make_node(fill.name, op, inputs, Tkey=keys, Tval=values))
        graph.node.extend(entries)
        nodes |= {node.name: node for node in entries}


def _entries(
    graph: tf.GraphDef, sources: Iterable[tf.NodeDef], export: tf.NodeDef, failure: str
) -> list[tuple[object, object]]:
    """Run `export`, and return a table's entries. They are sorted, since its order varies."""
    part = tf.GraphDef(node=[*sources, export], versions=graph.versions, library=graph.library)
    try:
        with tf.Graph().as_default(), tf.Session() as session:
            tf.import_graph_def(part, name="")
            keys, values = session.run([f"{export.name}:0", f"{export.name}:1"])
    except (tf.errors.OpError, ValueError) as error:
        raise ModelFormatError(f"{failure}: {brief(getattr(error, 'message', error))}") from None
    return sorted(zip(keys.tolist(), values.tolist(), strict=True))


def _table_of(nodes: Nodes, fill: tf.NodeDef) -> tf.NodeDef:
    return origin_of(nodes, node_name(fill.input[0]))


def _key(table: tf.NodeDef) -> bytes:
    """Return what identifies a table. Nodes with the same shared name are one table."""
    shared = table.attr["shared_name"].s if "shared_name" in table.attr else b""
    return shared or table.name.encode()
