"""What the Ascend 910 has of each op: its list of mixed precision, its types and its names.

An op without a row has no kernel for the card's AI Core, and runs on its AI CPU or on the host.
"""

from __future__ import annotations

import csv
import functools
from importlib import resources
from typing import NamedTuple

from npu_bridge.graph.facts import family

#: Always lowered, lowered when its inputs are, and kept. They are spelt as in ``modify_mixlist``.
WHITE, GREY, BLACK = "white-list", "gray-list", "black-list"
_LISTS = {"white": WHITE, "grey": GREY, "black": BLACK}


class CardOp(NamedTuple):
    colour: str
    #: None where the card's compiler decides. It then has at least float16 and float32.
    types: tuple[str, ...] | None
    #: Whether its result is float32 even if its inputs are not.
    gives_float32: bool
    #: The first is the one to write in a file that a card will read.
    names: tuple[str, ...]

    def has(self, dtype: str) -> bool:
        return dtype != "float64" if self.types is None else dtype in self.types


def _read() -> tuple[dict[str, CardOp], frozenset[str]]:
    lines = resources.files("npu_bridge.graph").joinpath("card_ops.tsv").read_text().splitlines()
    rows = list(csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t"))
    table = {
        row["op"]: CardOp(
            _LISTS[row["list"]],
            None if row["types"] == "*" else tuple(row["types"].split()),
            row["result"] == "float32",
            tuple(row["card_ops"].split()),
        )
        for row in rows
        if row["op"] != "-"
    }
    others = (name for row in rows if row["op"] == "-" for name in row["card_ops"].split())
    return table, frozenset(others)


#: By family. And the card's ops that stand for no one op of TensorFlow's, such as ``LayerNorm``.
TABLE, CARD_ONLY = _read()


def of(op_type: str) -> CardOp | None:
    return TABLE.get(family(op_type))


def families_named(name: str) -> list[str]:
    """Give the op families that a name means, in any case. A card's name may mean several."""
    word, known = name.strip().lower(), _families_by_name()
    if word in known or word in map(str.lower, CARD_ONLY):
        return known.get(word, [])
    return known.get(family(word)) or known.get(family(word.removesuffix("d")), [])


@functools.cache
def _families_by_name() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for op, row in TABLE.items():
        for name in dict.fromkeys((op, *row.names)):
            found.setdefault(name.lower(), []).append(op)
    return found
