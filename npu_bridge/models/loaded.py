"""A model with its weights on a device."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base import diagnostics
from npu_bridge.base.messages import brief, show
from npu_bridge.engine.memory import NoRoomError
from npu_bridge.engine.observers import Observer
from npu_bridge.engine.opening import open_session
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.graph import tags
from npu_bridge.models.model import ModelFormatError, Port, Shape, StoredModel, shape_of
from npu_bridge.options import DumpConfig, Options


class LoadedModel:
    """A model with a session on a device. Any thread may run it."""

    def __init__(
        self,
        model: StoredModel,
        options: Options,
        *,
        device: runtime.Device | None = None,
        parallel_ops: bool = False,
        observers: Sequence[Observer] = (),
        dump: DumpConfig | None = None,
    ) -> None:
        """Load `model` on `device`, or on the one that `options` select.

        A converted model has options of its own, in place of `options`. `dump` applies to either
        kind of model, and each run is one step of it.

        Raises:
            runtime.OutOfMemoryError: The device has no room for it.
            ModelFormatError: Its weights are missing or damaged, or an op has no kernel.
        """
        self.name, self.inputs, self.outputs = model.name, model.inputs, model.outputs
        settings: dict[str, Any] = {
            "device": device,
            "parallel_ops": parallel_ops,
            "observers": observers,
        }
        if model.is_converted:
            model.graph.add_to_collection(tags.CONVERTED_KEY, True)
            settings |= {"chip": _chip_of(model), "allows_hf32": model.recipe.allow_hf32}
        try:
            with (
                model.description.options() if model.is_converted else nullcontext(options) as used
            ):
                if dump:
                    used = dataclasses.replace(used, **dump.option_values())
                session = open_session(model.graph, used, **settings)
        except ValueError as error:
            raise ModelFormatError(f"The model {show(model.name)}: {error}") from None
        assert session is not None
        self._session, self.device = session, session.device
        fed = tuple(port.tensor for port in model.inputs)
        computed = dict.fromkeys(port.tensor for port in model.outputs if port.tensor not in fed)
        self._signature = Signature(fed, tuple(computed))
        self._fed_types = [
            np.dtype(model.graph.get_tensor_by_name(t).dtype.as_numpy_dtype) for t in fed
        ]
        #: Where each output is, among the values computed and then those fed.
        self._positions = [(*computed, *fed).index(port.tensor) for port in model.outputs]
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
        """Run the model on `stream`, by default the device's current one."""
        pairs = zip(inputs, self._fed_types, strict=True)
        fed = [array if array.dtype == dtype else array.astype(dtype) for array, dtype in pairs]
        computes = bool(self._signature.fetches)
        values = self._session.run(self._signature, fed, stream=stream) if computes else []
        if len(values) != len(
            self._positions
        ):  # No result may share its memory with another array.
            values = [np.array([*values, *fed][position]) for position in self._positions]
        results = zip(values, self.outputs, strict=True)
        return [_in_type(value, port, self._session.chip) for value, port in results]

    def output_shapes(self, input_shapes: Sequence[Sequence[Any]]) -> list[Shape]:
        """Infer the outputs' shapes from those of the inputs."""
        given = dict(zip(self._signature.feeds, input_shapes, strict=True))
        shapes = self._session.infer_shapes(self._signature, given)
        return [shape_of(shapes.get(p.tensor, tf.TensorShape(p.shape))) for p in self.outputs]

    def close(self) -> None:
        self._session.close()

    def _set_up(self, model: StoredModel) -> None:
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


def _chip_of(model: StoredModel) -> runtime.Chip | None:
    """Return the chip that a model was converted for, and warn if another is chosen."""
    own, chosen = model.recipe.chip, runtime.chosen_chip()
    if own and chosen and own.family != chosen.family:
        diagnostics.warn(
            diagnostics.Kind.CHIP,
            f"The model {show(model.name)} was converted for the {own.name}, and runs here as on "
            f"that chip. The {chosen.name} would refuse to load it.",
            f"Convert it again with --soc_version={chosen.name}.",
        )
    return own


def _in_type(value: Any, port: Port, chip: runtime.Chip | None) -> NDArray[Any]:
    """Cast to the port's type. What an ``output_type`` cannot hold overflows as on `chip`."""
    dtype = port.dtype
    if dtype.kind not in "fiu" or np.asarray(value).dtype == dtype:
        return np.asarray(value, dtype)
    if dtype.kind == "f" and chip and runtime.overflow_gives_inf(chip.overflow):
        with np.errstate(over="ignore"):
            return np.asarray(value).astype(dtype)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    clipped = np.clip(np.asarray(value, np.float64), float(limits.min), float(limits.max))
    with np.errstate(invalid="ignore"):
        return np.asarray(clipped).astype(dtype)
