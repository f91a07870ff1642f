"""Makes hash tables fill themselves before use, since a part shares nothing but variables."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import altered, make_const, make_node, node_name

#: Such a table never changes, and ignores a second filling.
HASH_TABLE = "HashTableV2"


def fill_before_use(nodes: dict[str, tf.NodeDef]) -> None:
    tables = {name for name, node in nodes.items() if node.op == HASH_TABLE}
    fills = {
        node_name(node.input[0]): name
        for name, node in nodes.items()
        if node.op in facts.FILLS_TABLE
    }
    for name, node in nodes.items():
        used = sorted(tables.intersection(map(node_name, node.input), fills))
        if used and node.op not in facts.FILLS_TABLE:
            nodes[name] = altered(node, [*node.input, *(f"^{fills[table]}" for table in used)])


def export(table: tf.NodeDef) -> tf.NodeDef:
    types = {"Tkeys": table.attr["key_dtype"], "Tvalues": table.attr["value_dtype"]}
    return make_node(f"{table.name}/npu_export", "LookupTableExportV2", [table.name], **types)


def filling(table: tf.NodeDef, keys: NDArray[Any], values: NDArray[Any]) -> list[tf.NodeDef]:
    """Make the nodes that fill `table` from constants, so that the graph needs no asset."""
    fill = f"{table.name}/npu_fill"
    key_type, value_type = (tf.as_dtype(table.attr[a].type) for a in ("key_dtype", "value_dtype"))
    entries = [
        make_const(f"{fill}/keys", keys, key_type),
        make_const(f"{fill}/values", values, value_type),
    ]
    inputs = [f"{node.name}:0" for node in (table, *entries)]
    return [*entries, make_node(fill, "LookupTableImportV2", inputs, Tin=key_type, Tout=value_type)]
