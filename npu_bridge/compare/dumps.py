"""Finds the steps of a dump, and reads their indexes and arrays."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base import stored
from npu_bridge.base.messages import brief, must_be, show
from npu_bridge.compare.accuracy.difference import CHUNK

_FORMAT_VERSION = 1
_INDEX = "index.json"


@dataclass
class Row:
    op: str
    type: str
    iteration: list[int]
    side: str
    position: int
    shape: list[int]
    #: None for what is not numbers.
    inf_count: int | None
    file: str | None


@dataclass
class DumpedOp:
    op: str
    type: str
    inputs: list[str]
    phase: str
    fetched: bool | None = None
    #: ``weight``, ``data`` or ``random``, if its values come from outside the step.
    source: str | None = None
    #: Of a scalar constant.
    value: stored.Signed | None = None
    file: str | None = None
    line: int | None = None
    #: For an ONNX node: the type of TensorFlow's or the card's op that it stands for.
    acts_as: str | None = None

    @property
    def kind(self) -> str:
        """The type by which the tables of op facts know it."""
        return self.acts_as or self.type


@dataclass
class Index:
    step: int
    tensors: list[Row]
    # Dumps of earlier releases lack some or all of the rest.
    ops: list[DumpedOp] | None
    fed: dict[str, int] | None
    precision_mode: str | None
    mixlist: dict[str, str] | None
    #: False if the step failed, or the disk was full.
    finished: bool | None
    dump_step: str | None
    dump_layer: str | None
    soc: str | None = None
    converted: bool | None = None

    def asks_for(self, step: int) -> bool:
        """Whether the run was to dump `step`, as far as the index says."""
        ranges = [re.findall("[0-9]+", item) for item in (self.dump_step or "").split("|")]
        return any(not ends or int(ends[0]) <= step <= int(ends[-1]) for ends in ranges)


class DumpedSession(NamedTuple):
    folder: Path
    #: The folder of each step, by its number.
    steps: dict[int, Path]
    #: The steps that have a folder and no index, as when the job was killed in them.
    unfinished: list[int]


def sessions_in(path: Path) -> list[DumpedSession]:
    """Find the sessions in a ``dump_path``, in one session's folder or in one step's."""
    if not path.is_dir():
        raise ValueError(f"There is no folder {show(str(path))}.")
    if (path / _INDEX).exists():
        return [DumpedSession(path, {read_index(path).step: path}, [])]
    folders = sorted(path.glob("dump_*"), key=_by_device_and_time)
    found = [s for s in map(_session, (path, *folders)) if s.steps or s.unfinished]
    if not found:
        raise ValueError(
            f"{show(str(path))} holds no dump. Give the dump_path of a script that has run a step "
            "with enable_dump."
        )
    if not any(session.steps for session in found):
        raise ValueError(f"{show(str(path))} is incomplete: none of its steps has an {_INDEX}.")
    return found


def read_index(folder: Path) -> Index:
    path = folder / _INDEX
    index = stored.checked(Index, stored.read(path, _FORMAT_VERSION), f"{show(str(path))}: index")
    if any(row.file is None for row in index.tensors):
        raise ValueError(
            f"{show(str(folder))} has statistics and no tensors. Dump with dump_data='tensor'."
        )
    return index


def pieces(folder: Path, row: Row) -> Iterator[NDArray[Any]]:
    """Yield the elements of a row's array, chunk by chunk."""
    name = row.file or ""
    if Path(name).name != name:
        raise ValueError(must_be(f"A file in {show(str(folder / _INDEX))}", "a plain name", name))
    try:
        mapped = np.load(folder / name, mmap_mode="r", allow_pickle=False)
        if list(mapped.shape) != row.shape or mapped.dtype.kind not in "biuf":
            raise ValueError(f"it is {mapped.dtype} {list(mapped.shape)}, and not {row.shape}")
        if not mapped.flags.c_contiguous:
            yield from (mapped.flat[i : i + CHUNK] for i in range(0, mapped.size, CHUNK))
            return
        with (folder / name).open("rb") as file:  # Mapped pages would stay in memory.
            file.seek(mapped.offset)
            for _ in range(math.ceil(mapped.size / CHUNK)):
                yield np.fromfile(file, mapped.dtype, CHUNK)
    except (OSError, ValueError, EOFError, AttributeError) as error:
        cause = brief(getattr(error, "strerror", None) or error)
        raise ValueError(f"{show(str(folder / name))} is missing or damaged: {cause}") from None


def _session(folder: Path) -> DumpedSession:
    matches = (re.fullmatch(r"step_([0-9]+)", path.name) for path in folder.glob("step_*"))
    begun = dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))
    steps = {step: path for step, path in begun.items() if (path / _INDEX).exists()}
    return DumpedSession(folder, steps, [step for step in begun if step not in steps])


def _by_device_and_time(folder: Path) -> list[int]:
    """Give the sort key of ``dump_<date>-<time>_npu<device>``, which may end in a count."""
    numbers = [int(digits) for digits in re.findall("[0-9]+", folder.name)]
    return [*numbers[2:3], *numbers]
