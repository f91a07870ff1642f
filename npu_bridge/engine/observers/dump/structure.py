"""What a dump's index says of the graph, so that two dumps can be compared op by op."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine.observers.dump.operands import is_computing
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts, imported, tags
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.roles import Role
from npu_bridge.graph.traversal import reachable
from npu_bridge.options import Options


class DumpStructure:
    """The ops of one kind of step, in the order of the data flow."""

    def __init__(self, subgraph: RunSubgraph, options: Options) -> None:
        precision = subgraph.device_graph.precision
        mode = options.precision_mode or options.precision_mode_v2
        self._settings = {
            "precision_mode": mode if precision else None,
            "soc": precision and precision.policy.chip and precision.policy.chip.name,
            "converted": bool(subgraph.device_graph.graph.get_collection(tags.CONVERTED_KEY)),
            "dump_step": options.dump_step,
            "dump_layer": options.dump_layer,
            "mixlist": dict(precision.policy.moves) if precision else {},
        }
        self._feeds = subgraph.signature.feeds
        self._ops = {
            shown(name): _describe(subgraph, name)
            for name, node in subgraph.ops.items()
            if not imported.is_hidden(node)
        }
        self.positions = {name: position for position, name in enumerate(self._ops)}

    def checksums(self, values: Sequence[Any]) -> dict[str, int]:
        """Give a checksum of each feed, which shows whether two runs had the same data."""
        arrays = zip(self._feeds, map(np.asarray, values), strict=False)
        return {
            shown(name): zlib.crc32(np.ascontiguousarray(array).data)
            for name, array in arrays
            if array.dtype.kind in "biuf"
        }

    def of(self, written: Collection[str], is_whole: bool) -> dict[str, Any]:
        """Give the index's entries for all ops, or only for `written` and their ancestors."""

        def sources(name: str) -> list[str]:
            inputs = self._ops[name]["inputs"] if name in self._ops else []
            return [tensor.rpartition(":")[0] for tensor in inputs]

        wanted = self._ops.keys() if is_whole else reachable(written, sources)
        return self._settings | {"ops": [op for name, op in self._ops.items() if name in wanted]}


def _describe(subgraph: RunSubgraph, name: str) -> dict[str, Any]:
    op, node = subgraph.traced(name), subgraph.ops[name]
    line_made = subgraph.source_line(name) if is_computing(node) else None
    kind, is_imported = imported.shown_type(node), imported.is_imported(name)
    optional = {
        "acts_as": op.type if op.type != kind else None,
        "fetched": op.is_fetched,
        "source": _source(node, subgraph.device_graph.roles[name]),
        "value": _scalar(node),
        "file": line_made and line_made.file,
        "line": line_made and line_made.line,
    }
    fields: dict[str, Any] = {"op": shown(name), "type": kind, "phase": op.phase}
    fields |= {key: value for key, value in optional.items() if value}
    return fields | {
        "inputs": list(map(shown, imported.inputs_of(node) if is_imported else op.inputs))
    }


def _source(node: tf.NodeDef, role: Role) -> str | None:
    if node.op in facts.RANDOM:
        return "random"
    if node.op in facts.READS_INPUT:
        return "data"
    is_weight = role & (Role.VARIABLE | Role.LIVE) == Role.VARIABLE | Role.LIVE
    # A read that waits for something may see this step's update.
    return "weight" if is_weight and len(node.input) == 1 and is_computing(node) else None


def _scalar(node: tf.NodeDef) -> float | None:
    if node.op != "Const" or node.attr["value"].tensor.tensor_shape.dim:
        return None
    values = node.attr["value"].tensor.float_val
    return values[0] if values and math.isfinite(values[0]) else None
