"""The figures with which ``ais_bench`` ends: its log's last lines, and its JSON file."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from npu_bridge.base import files


@dataclass
class RunSummary:
    """Times in milliseconds, under the names by which scripts set them."""

    npu_compute_time_list: list[float] = field(default_factory=list)
    h2d_latency_list: list[float] = field(default_factory=list)
    d2h_latency_list: list[float] = field(default_factory=list)
    #: The ``infiles`` and ``outfiles`` of each sample.
    filesinfo: list[dict[str, list[str]]] = field(default_factory=list)

    def report(
        self, batchsize: float, output_prefix: str | None = None, display_all_summary: bool = False
    ) -> float:
        """Print the figures, write them beside the folder `output_prefix`, give the throughput."""
        figures = {
            "H2D_latency": _figures(self.h2d_latency_list),
            "NPU_compute_time": _figures(self.npu_compute_time_list),
            "D2H_latency": _figures(self.d2h_latency_list),
        }
        mean = figures["NPU_compute_time"]["mean"]
        throughput = 1000 * batchsize / mean if mean else 0.0
        # Scripts pick their figures from these lines.
        print("[INFO] These times are the CPU's, and do not predict a card's.")
        print("[INFO] -----------------Performance Summary------------------")
        for name in figures if display_all_summary else ["NPU_compute_time"]:
            shown = (f"{key} = {value}" for key, value in figures[name].items() if key != "count")
            print(f"[INFO] {name} (ms): {', '.join(shown)}")
        formula = f"1000*batchsize.mean({batchsize})/NPU_compute_time.mean({mean})"
        print(f"[INFO] throughput {formula}: {throughput}")
        print("[INFO] ------------------------------------------------------", flush=True)
        if output_prefix is not None:
            content = {
                "filesinfo": dict(enumerate(self.filesinfo)),
                "args": sys.argv,
                **figures,
                "throughput": throughput,
                "npu_compute_time_list": list(self.npu_compute_time_list),
                "pid": os.getpid(),
            }
            files.write_json(f"{os.path.normpath(output_prefix)}_summary.json", content)
        return throughput


def _figures(times: Sequence[float]) -> dict[str, float]:
    values = np.array(times if len(times) else [0.0])
    return {
        "min": float(values.min()),
        "max": float(values.max()),
        "mean": float(values.mean()),
        "median": float(np.median(values)),
        "percentile(99%)": float(np.percentile(values, 99)),
        "count": len(times),
    }
