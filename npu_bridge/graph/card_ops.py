"""What a chip has of each op: its list of mixed precision, its types and its names.

An op without a row has no kernel for the card's AI Core, and runs on its AI CPU or on the host.
The table that we ship is the Ascend 910's. Another chip's is derived from it, or is the user's.
"""

from __future__ import annotations

import csv
import functools
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from npu_bridge import runtime
from npu_bridge.graph import toolkit_ops
from npu_bridge.graph.facts import family
from npu_bridge.runtime.chips import ASCEND_910, Chip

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


#: By family. And the card's ops that stand for no one op of a framework's, such as ``FusedMulAdd``.
TABLE, CARD_ONLY = _read()


def table(chip: Chip | None = None) -> Mapping[str, CardOp]:
    """Give the ops of `chip` by family. By default that is the chosen chip, or the Ascend 910."""
    chip = chip or runtime.chosen_chip() or ASCEND_910
    return _table(chip, toolkit_ops.find(chip))


def origin(chip: Chip) -> str:
    """Say where the table of `chip` comes from."""
    if path := toolkit_ops.find(chip):
        return f"read from {path}"
    is_shipped = chip.family == ASCEND_910.family
    return "the published one" if is_shipped else "derived from the Ascend 910's"


def of(op_type: str, chip: Chip | None = None) -> CardOp | None:
    return table(chip).get(family(op_type))


@functools.cache
def _table(chip: Chip, path: Path | None) -> dict[str, CardOp]:
    added = ("float32",) * chip.has_float32 + ("bfloat16",) * chip.has_bfloat16
    derived = {
        op: row._replace(types=tuple(dict.fromkeys(row.types + added)))
        if row.types and "float16" in row.types
        else row
        for op, row in TABLE.items()
    }
    if path is None:
        return derived
    read, own = toolkit_ops.read(path), {}
    for op, row in derived.items():
        if found := next((read[name] for name in row.names if name in read), None):
            colour = {True: WHITE, None: GREY, False: BLACK}[found.reduces_precision]
            # Where the toolkit leaves the types to its compiler, ours say more.
            own[op] = CardOp(colour, found.types or row.types, found.gives_float32, row.names)
    return own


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
