"""A runner's loaded model, workers and pool, which are released together."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.base.messages import show
from npu_bridge.inference.backlog import Backlog
from npu_bridge.inference.context import Context, Parallel
from npu_bridge.inference.errors import LoadError
from npu_bridge.inference.forms import Forms
from npu_bridge.inference.layout import WorkerLayout, lay_out
from npu_bridge.inference.pool import Pool
from npu_bridge.inference.targets import choose_target
from npu_bridge.inference.topology import read_topology
from npu_bridge.inference.worker import Worker, warn_unmerged
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.merging import MergeCheck
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.openvino_model import ThreadPlan
from npu_bridge.models.preprocessing import PreprocessingModel
from npu_bridge.models.reading import read_model
from npu_bridge.models.resizing import resized
from npu_bridge.models.served import ServedModel
from npu_bridge.runtime import forks

#: A shape for each input, in place of those that the model declares.
InputShapes = Sequence[Sequence[int]] | None

_MAX_WARM_UP_ROWS = 64


class Service:
    def __init__(
        self, path: str, context: Context, parallel: Parallel, shapes: InputShapes
    ) -> None:
        if forks.has_lost_tensorflows_threads():
            raise LoadError(forks.NO_THREADS)
        self.process_id = os.getpid()
        target, topology = choose_target(context, parallel), read_topology()
        layout = lay_out(context.cpu, parallel.workers_num, topology)
        model = read_model(
            path,
            inputs=parallel.input_names,
            outputs=parallel.output_names,
            signature=parallel.signature,
        )
        if shapes is not None:
            model = resized(model, shapes)
        self.recipe = model.recipe
        if (parallel.max_batch_size or 1) > 1:
            _check_mergeable(model)
        threads_when_alone = None if context.cpu.thread_num else topology.usable
        self.timeout_ms = parallel.timeout_ms
        self._closing = threading.Lock()

        with contextlib.ExitStack() as held:
            settings: dict[str, Any] = {
                "device": target.devices[0],
                "parallel_ops": context.cpu.inter_op_parallel_num > 1,
            }
            loaded: LoadedModel
            if model.aipp:
                loaded = PreprocessingModel(model, target.options, **settings)
            else:
                plan = ThreadPlan(len(layout.cores), layout.threads, threads_when_alone)
                loaded = ServedModel(model, target.options, plan, **settings)
            held.callback(loaded.close)
            max_rows, check = _merging(model, loaded, parallel.max_batch_size)
            self.inputs, self.outputs = loaded.inputs, loaded.outputs
            self.forms = Forms(loaded.inputs, loaded.outputs)
            workers = _make_workers(loaded, target.devices, layout, check, held)
            if parallel.warm_up or (parallel.warm_up is None and not loaded.has_effect):
                _warm_up(workers[0], max_rows if parallel.max_batch_size else 1)
            backlog = Backlog(max_rows, parallel.batch_timeout_ms / 1000)
            self.pool = Pool(workers, backlog, parallel.max_queue_size, threads_when_alone)
            self._held = held.pop_all()

    def close(self) -> None:
        if self.process_id != os.getpid():  # The threads, and so the requests, are the parent's.
            return
        if self.pool.is_own_thread:
            threading.Thread(target=self.close, name="runner closing").start()
            return
        self.pool.close()
        with self._closing:
            self._held.close()


def _check_mergeable(model: StoredModel) -> None:
    for port in (*model.inputs, *model.outputs):
        if port.shape is not None and port.shape[:1] != (None,):
            raise ValueError(
                "max_batch_size needs a model whose inputs and outputs all have an open first "
                f"dimension. Received: {show(port.name)}, of shape {list(port.shape)}"
            )


def _merging(
    model: StoredModel, loaded: LoadedModel, wanted: int | None
) -> tuple[int, MergeCheck | None]:
    """Return the most rows in a batch, and a check for each if the graph proves nothing."""
    if isinstance(loaded, ServedModel) and loaded.has_independent_rows:
        return wanted or loaded.best_batch_rows, None
    if wanted and wanted > 1:
        try:
            return wanted, MergeCheck(model)
        except ModelError as error:
            warn_unmerged(str(error))
    return 1, None


def _make_workers(
    model: LoadedModel,
    devices: list[runtime.Device],
    layout: WorkerLayout,
    check: MergeCheck | None,
    held: contextlib.ExitStack,
) -> list[Worker]:
    """Make the workers. They share one copy of the weights, but each device is charged for one."""
    weights, activations = model.weight_bytes, model.activation_bytes
    label = f"the model {show(model.name)}"
    contexts: dict[runtime.Device, runtime.Context] = {}
    workers: list[Worker] = []
    for index, cores in enumerate(layout.cores):
        device = devices[index % len(devices)]
        if workers:  # Loading has paid for the first.
            nbytes = activations if device in contexts else activations + weights
            held.enter_context(device.memory.reserve(nbytes, label))
        if device not in contexts:
            contexts[device] = device.create_context()
            held.callback(contexts[device].destroy)
        stream = contexts[device].create_stream()
        workers.append(Worker(model, stream, layout.threads, cores, check))
    return workers


def _warm_up(worker: Worker, max_rows: int) -> None:
    """Run zeros, so that kernels set themselves up. Workers share them, so one worker will do."""
    for rows in sorted({1, min(max_rows, _MAX_WARM_UP_ROWS)}):
        blanks = []
        for port in worker.model.inputs:
            sizes = enumerate(port.shape or ())
            shape = [(1 if axis else rows) if size is None else size for axis, size in sizes]
            blanks.append(np.full(shape, b"" if port.dtype.kind == "O" else 0, port.dtype))
        try:
            worker.model.run(blanks, worker.stream)
        except tf.errors.OpError as error:
            log.info(f"The warm-up stopped early: the model does not take zeros. {error.message}")
            return
