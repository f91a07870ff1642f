"""The runner's model, which uses OpenVINO where that is installed and gives equal results."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import log, runtime
from npu_bridge.base.messages import brief, show
from npu_bridge.models.bounds import NotCoveredError
from npu_bridge.models.flat import flattened, inlined_graph
from npu_bridge.models.loaded import LoadedModel
from npu_bridge.models.model import ModelError, StoredModel
from npu_bridge.models.openvino_model import OpenVinoModel, ThreadPlan
from npu_bridge.models.rows import has_independent_rows
from npu_bridge.models.standalone import standalone
from npu_bridge.options import Options

#: A frozen graph is one message of at most 2 GiB.
_MOST_BYTES = 2**30
#: How far the runtimes may differ, as a part of an output's largest magnitude.
_TOLERANCE = 1e-4
_REMEMBERED_SHAPES = 4096

_Shapes = tuple[tuple[int, ...], ...]


class ServedModel(LoadedModel):
    def __init__(
        self, model: StoredModel, options: Options, plan: ThreadPlan, **settings: Any
    ) -> None:
        self._openvino: OpenVinoModel | None = None
        self.has_independent_rows = False
        super().__init__(model, options, **settings)
        self._activation_bytes = super().activation_bytes  # A run would add those of its sizes.
        if self.has_effect:
            return
        try:
            flat = flattened(model, inlined_graph(model))
        except ModelError:  # Shapes that cannot fit, which a call had hidden. A run reports them.
            return
        self.has_independent_rows = has_independent_rows(flat)
        is_exact = self._session.options.precision_mode is None and not model.is_converted
        is_plain = is_exact and self._session.hook is None and self.weight_bytes < _MOST_BYTES
        if not (is_plain and importlib.util.find_spec("openvino")):
            return
        self._agrees = functools.lru_cache(_REMEMBERED_SHAPES)(self._compare)
        try:
            graph = standalone(model, flat)
            by_row = self.has_independent_rows and graph.has_large_rows
            self._openvino = OpenVinoModel(graph, plan, by_row)
            self._require_agreement()
        except (NotCoveredError, tf.errors.OpError) as error:
            self._openvino = None
            log.info(f"OpenVINO does not serve {show(self.name)}: {brief(error)}.")
        except Exception as error:  # A broken installation may raise anything.
            self._openvino = None
            log.warn_once(
                f"OpenVINO cannot be used, so TensorFlow serves the model: {brief(repr(error))}"
            )

    @property
    def activation_bytes(self) -> int:
        return self._activation_bytes

    @property
    def uses_openvino(self) -> bool:
        return self._openvino is not None

    @property
    def best_batch_rows(self) -> int:
        """How many rows to merge, unless the user says."""
        if self._openvino is None:
            return 8  # More would push a CNN's activations out of the cache.
        # Rows that run one at a time gain little, and a long batch leaves other workers idle.
        return 4 if self._openvino.by_row else 16

    def run(
        self,
        inputs: Sequence[NDArray[Any]],
        stream: runtime.Stream | None = None,
        is_alone: bool = False,
    ) -> list[NDArray[Any]]:
        openvino = self._openvino
        if openvino and self._agrees_for([x.shape for x in inputs]):
            outputs = (stream or self.device.current_stream()).run(openvino.run, inputs, is_alone)
            if outputs is not None:
                return outputs
        return super().run(inputs, stream)

    def close(self) -> None:
        self._openvino = None
        super().close()

    def _require_agreement(self) -> None:
        """Compare the runtimes now, unless only a request can tell the sizes of a row."""
        shapes: list[Any] = [port.shape for port in self.inputs]
        if all(shape is not None and None not in shape[1:] for shape in shapes):
            smallest = [tuple(1 if size is None else size for size in shape) for shape in shapes]
            if not self._agrees_for(smallest):
                raise NotCoveredError("its results are not TensorFlow's")

    def _agrees_for(self, shapes: Sequence[tuple[int, ...]]) -> bool:
        if not self.has_independent_rows:
            return self._agrees(tuple(shapes))
        if not shapes[0][0] or any(shape[0] != shapes[0][0] for shape in shapes):
            return False
        return self._agrees(tuple([(2, *shape[1:]) for shape in shapes]))  # Two rows stand for any.

    def _compare(self, shapes: _Shapes) -> bool:
        """Whether both runtimes take random inputs of these shapes, and give the same results."""
        rng, openvino = np.random.default_rng(0), self._openvino
        inputs = [np.asarray(rng.standard_normal(shape, np.float32)) for shape in shapes]
        try:
            expected = super().run(inputs)
            if openvino is None or not all(x.size for x in (*inputs, *expected)):
                return False
            found = [openvino.run(inputs, is_alone) for is_alone in (False, True)]
        except (tf.errors.OpError, ValueError, RuntimeError):
            return False
        return all(each is not None and all(map(_is_close, each, expected)) for each in found)


def _is_close(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    limit = _TOLERANCE * abs(expected).max()
    return found.shape == expected.shape and bool(abs(found - expected).max() <= limit)
