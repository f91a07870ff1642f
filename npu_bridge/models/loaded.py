"""A model with its weights on a device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import brief, show
from npu_bridge.engine.memory import NoRoomError
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.engine.session import DeviceSession
from npu_bridge.models.model import Model, ModelFormatError, Shape, shape_of
from npu_bridge.options import Options

_openers: list[Callable[..., DeviceSession]] = [DeviceSession]


@contextmanager
def opening_with(opener: Callable[..., DeviceSession]) -> Iterator[None]:
    """Let `opener` make the session of each model that is loaded meanwhile."""
    _openers.append(opener)
    try:
        yield
    finally:
        _openers.remove(opener)


class LoadedModel:
    """Thread-safe."""

    def __init__(
        self,
        model: Model,
        options: Options,
        *,
        device: runtime.Device | None = None,
        parallel_ops: bool = False,
    ) -> None:
        """`device` overrides the one that `options` select. Ops run in turn, unless `parallel_ops`.

        Raises:
            runtime.OutOfMemoryError: The device has no room for it.
            ModelFormatError: Its weights are missing or damaged, or an op has no kernel.
        """
        self.name, self.inputs, self.outputs = model.name, model.inputs, model.outputs
        self._session = _openers[-1](
            model.graph, options, device=device, own_matmul=True, parallel_ops=parallel_ops
        )
        self.device = self._session.device
        self._signature = Signature(
            tuple(port.tensor for port in model.inputs),
            tuple(port.tensor for port in model.outputs),
        )
        try:
            self._set_up(model)
        except BaseException:
            self.close()
            raise

    @property
    def weight_bytes(self) -> int:
        return self._session.memory.needs().variable_bytes

    @property
    def activation_bytes(self) -> int:
        """The estimated peak of one run, as far as the graph's own shapes prove it."""
        return self._session.memory.needs().activation_bytes

    @property
    def has_effect(self) -> bool:
        """Whether a run may change the model's state, a random stream included."""
        return self._session.has_effect(self._signature)

    def run(
        self, inputs: Sequence[NDArray[Any]], stream: runtime.Stream | None = None
    ) -> list[NDArray[Any]]:
        """The inputs must have their ports' types. The default stream is the device's current."""
        values = self._session.run(self._signature, inputs, stream=stream)
        return [
            np.asarray(value, port.dtype) for value, port in zip(values, self.outputs, strict=True)
        ]

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        """What the graph proves of the outputs' shapes, given those of the inputs."""
        given = dict(zip(self._signature.feeds, input_shapes, strict=True))
        shapes = self._session.infer_shapes(self._signature, given)
        return [shape_of(shapes.get(p.tensor, tf.TensorShape(p.shape))) for p in self.outputs]

    def close(self) -> None:
        self._session.close()

    def _set_up(self, model: Model) -> None:
        runs = [(Signature(tuple(run.feeds), (), (run.target,)), run) for run in model.setup]
        try:
            self._session.prepare(self._signature)
            for signature, run in runs:
                self._session.prepare(signature)
                self._session.run(signature, [read() for read in run.feeds.values()])
        except NoRoomError as error:
            memory, label = self.device.memory, f"the model {show(model.name)}"
            raise runtime.OutOfMemoryError(
                self.device.id, label, error.requested, memory.used, memory.capacity
            ) from error
        except (tf.errors.OpError, ValueError, KeyError) as error:
            cause = getattr(error, "message", error)
            raise ModelFormatError(
                f"The model {show(model.name)} cannot be loaded: {brief(cause)}"
            ) from None
