"""Runs requests, merged or alone, on a stream of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import log, runtime
from npu_bridge.base.messages import brief, show
from npu_bridge.inference.errors import PredictError
from npu_bridge.inference.forms import Arrays
from npu_bridge.inference.request import InferenceRequest, Outcome
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.merging import MergeCheck
from npu_bridge.models.served import ServedModel
from npu_bridge.ops import native

_NOT_BY_ROW = "the output {} may not have one row, of one shape, for each row of the inputs"
_LARGE_BYTES = 2**16


@dataclass(eq=False)
class Worker:
    model: LoadedModel
    stream: runtime.Stream
    threads: int
    #: Empty if it is not bound.
    cores: tuple[int, ...]
    #: None if the graph proves that any requests may be merged.
    check: MergeCheck | None = None
    requests: int = 0
    runs: int = 0

    def answer(
        self, batch: Sequence[InferenceRequest], threads: int | None = None
    ) -> Sequence[Outcome]:
        """Run a batch. If a merged run fails, each request runs alone, so only bad ones fail."""
        previous = native.limit_threads(threads or self.threads)
        try:
            self.requests += len(batch)
            merged = self._merged(batch) if len(batch) > 1 else None
            return merged or [self._unmerged(request.arrays, bool(threads)) for request in batch]
        finally:
            native.limit_threads(previous)

    def _merged(self, batch: Sequence[InferenceRequest]) -> list[Arrays] | None:
        row_shapes = self._row_shapes(batch, self.check) if self.check else []
        if row_shapes is None:
            return None
        self.runs += 1
        try:
            parts = zip(*[request.arrays for request in batch], strict=True)
            outputs = self.model.run(list(map(_joined, parts)), self.stream)
        except Exception:
            return None
        total = sum([request.rows for request in batch])
        for index, output in enumerate(outputs):
            row = row_shapes[index] if row_shapes else output.shape[1:]
            if output.shape != (total, *row):
                warn_unmerged(_NOT_BY_ROW.format(show(self.model.outputs[index].name)))
                return None
        answers, start = [], 0
        for request in batch:
            # Copies, since a view would lead to the other callers' rows.
            answers.append([output[start : start + request.rows].copy() for output in outputs])
            start += request.rows
        return answers

    def _row_shapes(self, batch: Sequence[InferenceRequest], check: MergeCheck) -> list[Any] | None:
        """Return the shape of each output's rows, if it is the same for every request run alone."""
        alone = [check.row_shapes([array.shape for array in request.arrays]) for request in batch]
        for port, *shapes in zip(self.model.outputs, *alone, strict=True):
            if None in shapes or len(set(shapes)) > 1:
                warn_unmerged(_NOT_BY_ROW.format(show(port.name)))
                return None
        return alone[0]

    def _unmerged(self, arrays: Arrays, has_all_cores: bool) -> Outcome:
        self.runs += 1
        try:
            if has_all_cores and isinstance(self.model, ServedModel):
                return self.model.run(arrays, self.stream, is_alone=True)
            return self.model.run(arrays, self.stream)
        except Exception as error:
            ports = zip(self.model.inputs, arrays, strict=True)
            inputs = ", ".join(f"{show(port.name)} {list(array.shape)}" for port, array in ports)
            cause = getattr(error, "message", error)
            failure = PredictError(f"The model failed on the inputs {inputs}: {brief(cause)}")
            failure.__cause__ = error
            return failure


def warn_unmerged(cause: str) -> None:
    log.warn_once(f"Requests run alone, in spite of max_batch_size: {cause}.")


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate. For small arrays NumPy would release the GIL, only to queue behind callers."""
    first = arrays[0]
    if first.dtype.kind == "O" or not 0 < first.nbytes < _LARGE_BYTES:
        return np.concatenate(arrays)
    joined = bytearray().join([array.tobytes() for array in arrays])
    return np.frombuffer(joined, first.dtype).reshape(-1, *first.shape[1:])
