"""``python -m benchmarks.real_card MODELZOO``: prints the figures of docs/real_card.md."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import tensorflow.compat.v1 as tf

from benchmarks.real_card import compiled, fusions, op_types, values
from benchmarks.real_card.stand_in import stand_in
from npu_bridge import runtime
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.options import Options

_AUTOENCODER = "ACL_TensorFlow/contrib/cv/AutoEncoder_ID2495_for_ACL"
_DD_NET = "ACL_TensorFlow/contrib/cv/DD-NET_ID1088_for_TensorFlow"
#: Both READMEs name this chip, and leave ``atc`` in its default mode.
_SOC, _MODE = "Ascend310", "force_fp16"
_LEAST_NEAR, _LEAST_EQUAL = 0.99, 0.69
_LEAST_REPORTS = 4


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_card", description=__doc__)
    parser.add_argument("zoo", type=Path, help="a checkout of Ascend/ModelZoo-TensorFlow")
    zoo = parser.parse_args().zoo.resolve()
    for model in (_AUTOENCODER, _DD_NET):
        if not (zoo / model).is_dir():
            parser.error(f"{zoo} lacks {model}")
    with tf.Graph().as_default() as graph:
        frozen = tf.GraphDef.FromString((zoo / _AUTOENCODER / "hh.pb").read_bytes())
        tf.import_graph_def(frozen, name="")

    passed = [
        _report_values(zoo / _AUTOENCODER, graph),
        _report_types("AutoEncoder", graph, compiled.read_ops(zoo / _AUTOENCODER / "hh_om.om")),
        _report_types("DD-NET", *stand_in(compiled.read_ops(zoo / _DD_NET / "out.om"))),
    ]
    _report_fusions(sorted(zoo.rglob("fusion_result.json")))
    return 0 if all(passed) else 1


def _report_values(folder: Path, graph: tf.Graph) -> bool:
    residual, agreements = values.compare(folder, graph, _SOC)
    print(f"The AutoEncoder's output. The fitted codes leave {residual:.4f} in the logits (RMS).")
    print(f"  {'':38}{'Values':>8}{'Within 1%':>11}{'Equal bits':>12}{'Largest difference':>20}")
    for label, (count, near, equal, largest) in agreements.items():
        print(f"  {label:38}{count:8}{near:11.2%}{equal:12.1%}{largest:20.1e}")
    return agreements["Ours"].near >= _LEAST_NEAR and agreements["Ours"].equal >= _LEAST_EQUAL


def _report_types(model: str, graph: tf.Graph, ops: Iterable[compiled.CompiledOp]) -> bool:
    policy = policy_for(Options(precision_mode=_MODE), runtime.chip_named(_SOC))
    assert policy
    compared = list(op_types.compare(graph, ops, policy))
    agreeing = sum(each.card == each.ours for each in compared)
    print(f"\n{model}: {agreeing} of {len(compared)} ops take and give the card's types.")
    for (op_type, card, ours), count in Counter(
        (x.op.type, x.card, x.ours) for x in compared
    ).items():
        print(f"  {count:3} {op_type:22}{card}{'' if card == ours else f', but here {ours}'}")
    return agreeing == len(compared)


def _report_fusions(reports: list[Path]) -> None:
    print(f"\nFusions that took effect in at least {_LEAST_REPORTS} of {len(reports)} reports:")
    for name, count in sorted(fusions.count_reports(reports).items(), key=lambda x: (-x[1], x[0])):
        if count >= _LEAST_REPORTS:
            print(f"  {count:3} {name}")


if __name__ == "__main__":
    sys.exit(main())
