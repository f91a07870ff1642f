"""The files of a dump: a folder for each step, with its arrays and an index of them."""

from __future__ import annotations

import errno
import re
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base import files, output
from npu_bridge.engine.observers.dump.operands import Operand
from npu_bridge.engine.observers.dump.structure import DumpStructure

FORMAT_VERSION = 1
_MAX_STEM = 160
#: A dump leaves this much of a disk for checkpoints, or this share of a small one.
_SPARE_BYTES, _SPARE_SHARE = 1024**3, 0.02
_STATISTICS = ("min", "max", "mean", "inf_count", "nan_count")


class Destination:
    """The folder of one session's dump. After the first failure, nothing more is written."""

    def __init__(self, parent: Path, kind: str, device_id: int, saves_tensors: bool) -> None:
        self.saves_tensors = saves_tensors
        self.has_failed = False
        self._parent, self._kind, self._device_id = parent, kind, device_id
        self._folder: Path | None = None
        self._stems: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._lock = threading.RLock()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OSError as error:
                self.has_failed = True
                log.warn_once(
                    f"The dump cannot be written to {self._parent}: {error.strerror or error}. "
                    "The script goes on without it."
                )

    def step_folder(self, step: int, room: int) -> Path:
        """Create the folder of `step`, and make sure that `room` bytes fit there."""
        if self._folder is None:
            self._folder = output.make_session_folder(self._parent, self._kind, self._device_id)
            log.warn(f"The {self._kind} files go to {self._folder}.")
        # First, so that a step for which there is no room is seen to be unfinished.
        folder = self._folder / f"step_{step}"
        folder.mkdir(exist_ok=True)
        disk = shutil.disk_usage(self._folder)
        if disk.total and disk.free - room < min(_SPARE_BYTES, disk.total * _SPARE_SHARE):
            raise OSError(errno.ENOSPC, "The disk is nearly full")
        return folder

    def stem(self, name: str, op_type: str) -> str:
        """Give the start of an op's file names: plain, short, and unique in any letter case."""
        if name not in self._stems:
            parts = (re.sub(r"[^A-Za-z0-9_-]", "_", part) for part in (op_type, name))
            stem = ".".join(parts)[:_MAX_STEM]
            self._uses[stem.lower()] += 1
            uses = self._uses[stem.lower()]
            self._stems[name] = f"{stem}~{uses}" if uses > 1 else stem
        return self._stems[name]


class StepWriter:
    """Writes one step's files, from any thread. A step with nothing to write leaves no folder."""

    def __init__(
        self,
        destination: Destination,
        step: int,
        structure: DumpStructure,
        fed: Mapping[str, int],
        *,
        is_whole: bool,
    ) -> None:
        self.step = step
        self._structure, self._fed, self._is_whole = structure, fed, is_whole
        self._destination = destination
        self._folder: Path | None = None
        #: One for each tensor, though two taps may see it.
        self._rows: dict[tuple[object, ...], dict[str, Any]] = {}

    def write(
        self, name: str, op_type: str, iteration: Sequence[int], values: Mapping[Operand, Any]
    ) -> None:
        destination = self._destination
        with destination.writing():
            for operand, value in values.items():
                if destination.has_failed:
                    return
                array = _portable(value, operand.dtype)
                self._folder = destination.step_folder(self.step, array.nbytes)
                file_name = None
                if destination.saves_tensors:
                    parts = [destination.stem(name, op_type), operand.side, str(operand.position)]
                    file_name = ".".join([*parts, *(f"i{index}" for index in iteration), "npy"])
                    # To wait for the disk at each of thousands would take most of a step's time.
                    with files.atomic_file(self._folder / file_name, syncs=False) as file:
                        np.save(file, array, allow_pickle=False)
                self._rows[name, tuple(iteration), operand.side, operand.position] = {
                    "op": name,
                    "type": op_type,
                    "iteration": list(iteration),
                    "side": operand.side,
                    "position": operand.position,
                    "dtype": operand.dtype.name,
                    "shape": list(array.shape),
                    **_statistics(array),
                    "file": file_name,
                }

    def discard(self) -> None:
        with self._destination.writing():
            folder, self._folder, self._rows = self._folder, None, {}
            if folder is not None:
                shutil.rmtree(folder)

    def finish(self, *, has_run: bool) -> None:
        """Write the index, in the order of the data flow. Unless it `has_run`, the step failed."""
        with self._destination.writing():
            if self._folder is None or not self._rows:
                return
            positions = self._structure.positions
            rows = list(self._rows.values())
            rows.sort(key=lambda row: (positions.get(row["op"], -1), row["iteration"]))
            index = {"format_version": FORMAT_VERSION, "step": self.step, "tensors": rows}
            index |= {"fed": self._fed, "finished": has_run and not self._destination.has_failed}
            index |= self._structure.of({row["op"] for row in rows}, self._is_whole)
            files.write_json(self._folder / "index.json", index)
            cells = (row.values() for row in rows)
            output.write_csv(self._folder / "index.csv", list(rows[0]), cells)


def _portable(array: Any, dtype: tf.DType) -> Any:
    """Convert an array so that ``np.load`` reads it without pickle or extra types."""
    if dtype == tf.string:
        return array.astype(np.bytes_)
    is_standard = array.dtype.type.__module__ == "numpy"
    return array if is_standard else array.astype(np.float32)


def _statistics(array: Any) -> dict[str, float | None]:
    """Count the infs and NaNs, and give the minimum, maximum and mean of the other values."""
    if array.dtype.kind not in "biuf":
        return dict.fromkeys(_STATISTICS)
    finite = array[np.isfinite(array)]
    nans = int(np.isnan(array).sum())
    figures: list[float | None] = [None] * 3
    if finite.size:
        mean = np.divide(finite, finite.size, dtype=np.float64).sum()  # Cannot overflow.
        figures = [finite.min().item(), finite.max().item(), float(mean)]
    return dict(zip(_STATISTICS, [*figures, array.size - finite.size - nans, nans], strict=True))
