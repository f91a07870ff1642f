"""Reading and walking ``NodeDef``s."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import tensorflow.compat.v1 as tf

Nodes = Mapping[str, tf.NodeDef]

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})


def split_input(source: str) -> tuple[str, int | None]:
    """The node and the output index that an input names. A control input has no index."""
    if source.startswith("^"):
        return source[1:], None
    name, _, index = source.partition(":")
    return name, int(index or 0)


def node_name(source: str) -> str:
    return source.lstrip("^").partition(":")[0]


def tensor_name(source: str) -> str:
    """A data input in its full form, ``node:index``."""
    return source if ":" in source else f"{source}:0"


def needed_by(nodes: Nodes, roots: Iterable[str], fed: Collection[str] = ()) -> set[str]:
    """The nodes that must run to give `roots`, when the tensors `fed` are supplied."""
    needed: set[str] = set()
    pending = list(roots)
    while pending:
        source = pending.pop()
        name = node_name(source)
        if name not in needed and not (fed and tensor_name(source) in fed):
            needed.add(name)
            pending.extend(nodes[name].input)
    return needed
