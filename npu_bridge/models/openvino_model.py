"""Runs a standalone graph on OpenVINO, in float32 and with its telemetry off."""

from __future__ import annotations

import functools
import importlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base import environment
from npu_bridge.graph.nodes import node_name
from npu_bridge.models.bounds import LIMIT
from npu_bridge.models.standalone import Standalone


def import_openvino() -> Any:
    # Else its import writes an ID into the home folder, and reports over the network.
    environment.export(OPENVINO_TELEMETRY_OPTOUT="1")
    return importlib.import_module("openvino")


class ThreadPlan(NamedTuple):
    workers: int
    threads: int
    #: The threads of a caller who has the model to itself, if that may use more than a worker's.
    when_alone: int | None = None


class OpenVinoModel:
    """A compiled graph that several workers may run at once. They share its weights."""

    def __init__(self, standalone: Standalone, plan: ThreadPlan, by_row: bool) -> None:
        """Compile it. With `by_row` it runs a row at a time, since fixed shapes are faster."""
        self.by_row = by_row
        openvino = import_openvino()
        core = openvino.Core()
        with tempfile.TemporaryDirectory() as folder:  # It reads a GraphDef only from a file.
            path = Path(folder, "model.pb")
            path.write_bytes(standalone.graph.SerializeToString())
            read = core.read_model(path)
        sources = {node_name(y.friendly_name): y.input_value(0) for y in read.get_results()}
        parameters = {node_name(x.friendly_name): x for x in read.get_parameters()}

        # The model sums for itself. NumPy would give up the GIL, and queue behind the callers.
        ops = openvino.opset13
        sums = [
            ops.abs(ops.reduce_l1(x, np.arange(len(x.get_partial_shape()))))  # It may be a scalar.
            for x in (_untransposed(sources[name]) for name in standalone.watched)
        ]
        results = [sources[name] for name in standalone.outputs]
        results.append(functools.reduce(ops.add, sums).output(0))
        arguments = [parameters[name] for name in standalone.inputs]
        model = openvino.Model(results, arguments)
        if by_row:
            model.reshape({i: [1, *list(x.partial_shape)[1:]] for i, x in enumerate(model.inputs)})
        self._shared = self._alone = _Compiled(core, model, plan.workers, plan.threads)
        # Its threads are fixed when it is compiled. Only a slow model is worth a second copy.
        if standalone.is_slow and plan.when_alone and plan.when_alone > plan.threads:
            self._alone = _Compiled(core, model, 1, plan.when_alone)

    def run(
        self, inputs: Sequence[NDArray[Any]], is_alone: bool = False
    ) -> list[NDArray[Any]] | None:
        """Return the outputs, or None if it fails or some value may not have been finite."""
        infer = (self._alone if is_alone else self._shared).infer
        if not self.by_row or len(inputs[0]) == 1:
            return infer(inputs)
        rows: list[Any] = [
            infer([x[row : row + 1] for x in inputs]) for row in range(len(inputs[0]))
        ]
        return None if None in rows else list(map(np.concatenate, zip(*rows, strict=True)))


class _Compiled:
    def __init__(self, core: Any, model: Any, workers: int, threads: int) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16, where the CPU has it.
            "EXECUTION_MODE_HINT": "ACCURACY",
            "NUM_STREAMS": workers,
            "INFERENCE_NUM_THREADS": workers * threads,
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = core.compile_model(model, "CPU", settings)
        self._idle: list[Any] = []

    def infer(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]] | None:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._compiled.create_infer_request()
        try:
            *outputs, total = request.infer(list(inputs), share_inputs=True).to_tuple()
        except RuntimeError:
            return None
        self._idle.append(request)
        return outputs if float(total) <= LIMIT else None


def _untransposed(output: Any) -> Any:
    """Skip the step back to TensorFlow's layout, which a sum does not need."""
    node = output.get_node()
    return node.input_value(0) if node.get_type_name() == "Transpose" else output
