"""The seeded order in which models are drawn."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from pathlib import Path

SEED = 20261230
#: Each draw's places in that order. A fresh one has 36, so that about 30 can be judged.
DRAWS = {"1": range(60), "2": range(60, 96), "3": range(96, 132), "4": range(132, 168)}
#: The same for the models that use ``npu_device``, which have an order of their own.
EAGER_DRAWS = {"tf2": range(30), "tf2-fresh": range(30, 44)}
_IMPORT = re.compile(rb"^\s*(from|import)\s+npu_bridge", re.MULTILINE)


def _model_folders(folder: Path, depth: int = 1) -> Iterator[Path]:
    """Below TensorFlow/KIND/FIELD, the topmost folders that hold a file."""
    entries = sorted(folder.iterdir())
    if depth >= 4 and any(entry.is_file() for entry in entries):
        yield folder
        return
    for entry in filter(Path.is_dir, entries):
        yield from _model_folders(entry, depth + 1)


def in_order(checkout: Path) -> list[Path]:
    models = [
        folder
        for folder in _model_folders(checkout / "TensorFlow")
        if any(_IMPORT.search(f.read_bytes()) for f in folder.rglob("*.py") if f.is_file())
    ]
    random.Random(SEED).shuffle(models)
    return models


def eager_in_order(checkout: Path) -> list[Path]:
    """Below TensorFlow2, the topmost folders with a name like X_for_TensorFlow2.X."""
    named = {path for path in (checkout / "TensorFlow2").rglob("*_[fF]or_*") if path.is_dir()}
    models = sorted(path for path in named if named.isdisjoint(path.parents))
    random.Random(SEED).shuffle(models)
    return models


def short_name(model: Path) -> str:
    """Also the name of its recipe."""
    name = re.sub(r"\W+", "_", model.name.lower())
    return re.sub(r"_*for_*tensor\w*", "", name) if re.search(r"id\d{4}", name) else name
