"""``npu-bridge shard``: shards a stored model, saves the parts and describes them."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from npu_bridge.base.messages import show
from npu_bridge.base.tables import Table
from npu_bridge.compat import quiet
from npu_bridge.runtime import chosen_chip, format_bytes

if TYPE_CHECKING:
    from npu_bridge import ge

_GRAPH_ID = 0
_HEADER = "NPU stage virtual replica rank ops weights activations cost received sent".split()  # noqa: SIM905


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npu-bridge shard", description="Shard a model over several emulated devices."
    )
    parser.add_argument("model", metavar="MODEL", help="a SavedModel's folder or a frozen .pb")
    parser.add_argument("--options", metavar="FILE", required=True, help="the parallel option file")
    parser.add_argument("--out", metavar="DIR", required=True, help="where the parts are written")
    parser.add_argument("--name", help="the graph's name (default: the model's)")
    parser.add_argument("--inputs", nargs="+", metavar="NAME", help="default: found in the model")
    parser.add_argument("--outputs", nargs="+", metavar="NAME", help="default: found in the model")
    parser.add_argument("--signature", metavar="KEY", help="a SavedModel's signature")
    parser.add_argument("--devices", metavar="IDS", default="", help="to use, such as 0,1,2,3")
    parser.add_argument(
        "--single-file", action="store_true", help="write one .pb, not one for each part"
    )
    options = parser.parse_args(arguments)
    quiet.import_tensorflow()
    from npu_bridge import ge

    try:
        report = _shard(options)
    except ge.GeError as error:
        print(f"npu-bridge shard: {error}", file=sys.stderr)
        return 1
    print("\n".join(_lines(report)))
    if options.out:
        print(f"Run it with ge.load_sharded({show(options.out)}).run({_GRAPH_ID}, inputs).")
    return 0


def _shard(options: argparse.Namespace) -> ge.ShardingReport:
    from npu_bridge import ge
    from npu_bridge.ge import settings

    given = {
        settings.ENABLE: "1",
        settings.OPTION_PATH: options.options,
        settings.DEPLOY_MODE: "" if options.single_file else "SPMD",
        settings.DEVICE_LIST: options.devices,
    }
    name = _name_of(options.model) if options.name is None else options.name
    with ge.Session(given) as session:
        graph = ge.Graph(
            name, options.model, options.inputs, options.outputs, signature=options.signature
        )
        session.add_graph(_GRAPH_ID, graph)
        session.shard_graphs()
        session.save_graphs_to_pb(options.out)
        return session.report(_GRAPH_ID)


def _name_of(model: str) -> str:
    path = Path(os.path.abspath(model))
    stem = path.parent.name if path.stem == "saved_model" and path.suffix else path.stem
    return re.sub(r"\W+", "_", stem).strip("_")[:40] or "model"


def _lines(report: ge.ShardingReport) -> Iterator[str]:
    layout = report.layout
    title = f"{layout.stages} stages x {layout.replicas} replicas x {layout.ranks} tensor ranks"
    title += f" on the {chip.name}" if (chip := chosen_chip()) else ""
    rows = []
    for part in report.parts:
        virtual_stage, stage, replica, rank = part.place
        numbers = map(str, (part.device, stage, virtual_stage, replica, rank, part.ops))
        memory = map(format_bytes, (part.weight_bytes, part.activation_bytes))
        traffic = map(format_bytes, (part.received_bytes, part.sent_bytes))
        rows.append([*numbers, *memory, f"{part.cost / 1e6:,.3f} MFLOP", *traffic])
    yield from Table(title, _HEADER, list(rows), range(len(_HEADER))).as_text()
    if report.replicated:
        yield f"Not split, and so replicated: {', '.join(report.replicated)}"
