"""``ModelParallelRunner``: one model, served to many threads."""

from __future__ import annotations

import os
import threading
import weakref
from concurrent.futures import Future
from typing import Any

from npu_bridge import log, runtime
from npu_bridge.base.messages import must_be, show
from npu_bridge.inference.context import Context, RunnerConfig
from npu_bridge.inference.errors import LoadError, PredictError
from npu_bridge.inference.forms import Inputs
from npu_bridge.inference.request import AsyncRequest, BlockingRequest
from npu_bridge.inference.service import InputShapes, Service
from npu_bridge.inference.settings import milliseconds
from npu_bridge.inference.statistics import Statistics
from npu_bridge.inference.tensor import Tensor
from npu_bridge.options.rules import Path
from npu_bridge.runtime import forks

ModelPath = str | bytes | os.PathLike[str]


class ModelParallelRunner:
    """Runs a SavedModel or a frozen graph on several workers, which share its weights.

    Example::

        with ModelParallelRunner() as runner:
            runner.init("export", RunnerConfig(workers_num=2, max_batch_size=32))
            outputs = runner.predict({"pixels": pixels})  # From any number of threads.
    """

    def __init__(self) -> None:
        self._path = ""
        self._service: Service | None = None
        self._finalizer: weakref.finalize[[], ModelParallelRunner] | None = None
        self._is_older_form = False
        self._loading = threading.Lock()

    def init(self, model_path: ModelPath, runner_config: RunnerConfig | None = None) -> None:
        """Load a model, in the older form. Raises `LoadError` with the cause."""
        config = RunnerConfig() if runner_config is None else runner_config
        if not isinstance(config, RunnerConfig):
            raise TypeError(must_be("runner_config", "a RunnerConfig", config))
        self._load(model_path, config, is_older_form=True)

    def build_from_file(self, model_path: ModelPath, context: Context | None = None) -> None:
        """Load a model, in the form of 2.x. Raises `LoadError` with the cause."""
        self._load(model_path, RunnerConfig(context), is_older_form=False)

    def get_inputs(self) -> list[Tensor]:
        """Return fresh tensors without data, so that each thread can fill its own."""
        return [Tensor._blank(p.name, p.dtype, p.shape) for p in self._loaded().inputs]

    def get_outputs(self) -> list[Tensor]:
        return [Tensor._blank(p.name, p.dtype, p.shape) for p in self._loaded().outputs]

    def predict(
        self,
        inputs: Inputs,
        outputs: list[Tensor] | None = None,
        *,
        timeout_ms: float | None = None,
    ) -> Any:
        """Give the outputs in the form of `inputs`: a list or a dict, of tensors or of arrays.

        After `init`, a list `outputs` is emptied and refilled, and the result is None. After
        `build_from_file`, it may hold tensors to fill.

        Raises:
            InputError: An input is missing, or of the wrong type or shape.
            QueueFullError: ``max_queue_size`` requests are waiting.
            DeadlineExceededError: `timeout_ms` has passed.
            PredictError: The base of those. Itself, when the run fails or no model is loaded.
        """
        if outputs is not None:
            self._check_outputs(outputs)
        service = self._loaded()
        arrays, pack = service.forms.unpack(inputs)
        results = service.pool.run(BlockingRequest(arrays, _timeout(timeout_ms, service)))
        if outputs is not None and self._is_older_form:
            packed = pack(results)
            outputs[:] = packed.values() if isinstance(packed, dict) else packed
            return None
        return service.forms.fill(outputs, results) if outputs else pack(results)

    def predict_async(self, inputs: Inputs, *, timeout_ms: float | None = None) -> Future[Any]:
        """Queue a copy of `inputs`, and give a future of what `predict` would return.

        Bad inputs and a full queue raise at once. The future can be cancelled while it waits.
        """
        service = self._loaded()
        arrays, pack = service.forms.unpack(inputs)
        request = AsyncRequest(arrays, _timeout(timeout_ms, service), pack)
        service.pool.submit(request)
        return request.future

    def statistics(self) -> Statistics:
        return self._loaded().pool.statistics()

    def free(self) -> None:
        """Answer the requests already accepted, then give back the threads and the memory."""
        with self._loading:
            service, finalizer = self._service, self._finalizer
            self._service = self._finalizer = None
        if service is not None and finalizer is not None:
            service.close()
            finalizer.detach()

    def __enter__(self) -> ModelParallelRunner:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.free()

    def __str__(self) -> str:
        return f"model_path: {self._path}."

    def _load(
        self,
        model_path: ModelPath,
        config: RunnerConfig,
        is_older_form: bool,
        shapes: InputShapes = None,
    ) -> None:
        path = Path().check("model_path", model_path)
        with self._loading:
            if self._service is not None:
                log.warn(f"The runner keeps {show(self._path)}, and does not load {show(path)}.")
                return
            try:
                service = Service(path, config.context, config, shapes)
            except (ValueError, runtime.DeviceError) as error:
                raise LoadError(str(error)) from error
            # Scripts for MindSpore Lite never call free().
            self._finalizer = weakref.finalize(self, service.close)
            self._path, self._is_older_form, self._service = path, is_older_form, service

    def _loaded(self) -> Service:
        if (service := self._service) is None:
            state = "has been freed" if self._path else "has no model"
            raise PredictError(f"The runner {state}. Call init() or build_from_file() first.")
        if service.process_id != os.getpid():
            raise PredictError(forks.NO_THREADS)
        return service

    def _check_outputs(self, outputs: object) -> None:
        if not isinstance(outputs, list) or not (
            self._is_older_form or all(isinstance(output, Tensor) for output in outputs)
        ):
            raise TypeError(must_be("outputs", "a list of Tensors", outputs))


def _timeout(timeout_ms: float | None, service: Service) -> float | None:
    return service.timeout_ms if timeout_ms is None else milliseconds("timeout_ms", timeout_ms)
