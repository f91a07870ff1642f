"""The runner's model, which uses ONNX Runtime where that is installed and gives equal results."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import log, runtime
from npu_bridge.base import environment
from npu_bridge.base.messages import brief
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import StoredModel
from npu_bridge.models.rows import row_ops
from npu_bridge.options import Options

#: An ONNX model is one message of at most 2 GiB.
_MOST_BYTES = 2**30


class ServedModel(LoadedModel):
    def __init__(self, model: StoredModel, options: Options, threads: int, **settings: Any) -> None:
        self._onnx: Any = None
        super().__init__(model, options, **settings)
        ops = None if self.has_effect else row_ops(model)
        self.has_independent_rows = ops is not None
        is_exact = self._session.options.precision_mode is None and not model.is_converted
        if ops and is_exact and self._session.hook is None and self.weight_bytes < _MOST_BYTES:
            try:
                self._translate(model, ops, threads)
            except Exception as error:  # A build for another NumPy or protobuf may raise anything.
                log.warn_once(
                    "ONNX Runtime cannot be used, so TensorFlow serves the model. Upgrade onnx and "
                    f"onnxruntime. The cause: {brief(repr(error))}"
                )

    @property
    def uses_onnx_runtime(self) -> bool:
        return self._onnx is not None

    def run(
        self, inputs: Sequence[NDArray[Any]], stream: runtime.Stream | None = None
    ) -> list[NDArray[Any]]:
        onnx, rows = self._onnx, len(inputs[0]) if self._onnx else 0
        if rows and all(len(x) == rows for x in inputs):
            feeds = dict(zip(self._names, inputs, strict=True))
            *outputs, excess = (stream or self.device.current_stream()).run(onnx.run, None, feeds)
            if excess == 0:
                return outputs
        return super().run(inputs, stream)

    def close(self) -> None:
        self._onnx = None
        super().close()

    def _translate(self, model: StoredModel, ops: list[tf.Operation], threads: int) -> None:
        if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            return
        from npu_bridge.models import onnx_form

        def evaluate(tensor: tf.Tensor) -> Any:
            return self._session.run(Signature(fetches=(tensor.name,)), ())[0]

        inputs, outputs = model.tensors()
        try:
            serialized = onnx_form.translate(inputs, ops, outputs, evaluate)
            # The translation leaves out checks of constants. One run proves that they always pass.
            if any(op.control_inputs for op in model.graph.get_operations() if op.type != "NoOp"):
                super().run([np.zeros([1, *x.shape[1:]], np.float32) for x in inputs])
        except (onnx_form.NotCoveredError, tf.errors.OpError):
            return
        # Its import would start a thread that reports over the network, and that hangs a fork.
        environment.export(ORT_DISABLE_TELEMETRY="1")
        onnxruntime = importlib.import_module("onnxruntime")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = threads, 3
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._names = [f"x{index}" for index in range(len(inputs))]
        self._onnx = onnxruntime.InferenceSession(serialized, settings, ["CPUExecutionProvider"])
