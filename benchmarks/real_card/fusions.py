"""Counts the fusions that took effect in the compiler's reports, ``fusion_result.json``."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

#: The first rewrites the graph. The second joins ops into one kernel.
_SECTIONS = ("graph_fusion", "ub_fusion")


def count_reports(paths: Iterable[Path]) -> Counter[str]:
    """Return, for each fusion, the number of reports in which it changed a graph."""
    return Counter(name for path in paths for name in set(_effective(path.read_text("utf-8"))))


def _effective(text: str) -> Iterator[str]:
    for graph in _graphs(text):
        for section in _SECTIONS:
            for name, times in (graph.get(section) or {}).items():
                if int(times["effect_times"]):
                    yield name


def _graphs(text: str) -> Iterator[dict[str, Any]]:
    """Yield each graph's entry. Some releases write a list, and others one value after another."""
    while text := text.lstrip(", \r\n\t"):
        value, end = json.JSONDecoder().raw_decode(text)
        yield from filter(None, value if isinstance(value, list) else [value])
        text = text[end:]
