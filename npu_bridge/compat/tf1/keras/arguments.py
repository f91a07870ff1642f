"""Accepts the keywords of Keras 1, which Keras 2.2 still translated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tf_keras.api._v1.keras import layers
from tf_keras.src.engine import functional, training, training_v1

from npu_bridge.compat.patches import When, patch, wrap

# These tables map a keyword of Keras 1 to today's.
_MODEL = {"input": "inputs", "output": "outputs"}
_WEIGHTS = {
    "init": "kernel_initializer",
    "W_regularizer": "kernel_regularizer",
    "b_regularizer": "bias_regularizer",
    "W_constraint": "kernel_constraint",
    "b_constraint": "bias_constraint",
    "bias": "use_bias",
}
_CONVOLUTION = {**_WEIGHTS, "nb_filter": "filters", "border_mode": "padding"}
_CONVOLUTION_1D = {**_CONVOLUTION, "filter_length": "kernel_size", "subsample_length": "strides"}
_CONVOLUTION_2D = {**_CONVOLUTION, "subsample": "strides"}
_POOLING = {"border_mode": "padding"}
_POOLING_1D = {**_POOLING, "pool_length": "pool_size", "stride": "strides"}
_CONSTRUCTORS = {
    functional.Functional: _MODEL,
    layers.AveragePooling1D: _POOLING_1D,
    layers.AveragePooling2D: _POOLING,
    layers.AveragePooling3D: _POOLING,
    layers.Conv1D: _CONVOLUTION_1D,
    layers.Conv2D: _CONVOLUTION_2D,
    layers.Dense: {**_WEIGHTS, "output_dim": "units"},
    layers.Dropout: {"p": "rate"},
    layers.MaxPooling1D: _POOLING_1D,
    layers.MaxPooling2D: _POOLING,
    layers.MaxPooling3D: _POOLING,
}
_FIT = {"nb_epoch": "epochs"}
_FIT_GENERATOR = {
    **_FIT,
    "max_q_size": "max_queue_size",
    "nb_worker": "workers",
    "pickle_safe": "use_multiprocessing",
}


@patch(When.TENSORFLOW_1, "Keras's layers, models and optimizers", "Take the keywords of Keras 1")
def install() -> None:
    for cls, keywords in _CONSTRUCTORS.items():
        wrap(cls, "__init__", _renaming(keywords))
    wrap(layers.Conv2D, "__init__", _join_kernel_size)
    training.Model.__new__ = staticmethod(_choosing_functional(training.Model.__new__))
    wrap(training_v1.Model, "fit", _renaming(_FIT))
    wrap(training_v1.Model, "fit_generator", _renaming(_FIT_GENERATOR))


class _AnyConv2DIsAnInstance(type(layers.Conv2D)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(layers.Conv2D if cls is StandaloneConv2D else cls, instance)


class StandaloneConv2D(layers.Conv2D, metaclass=_AnyConv2DIsAnInstance):
    """``keras.layers.Conv2D``, in which ``Conv2D(8, 3, 3)`` has a 3x3 kernel, as in Keras 2.2."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if len(args) == 3 and isinstance(args[1], int) and isinstance(args[2], int):
            if given := sorted(kwargs.keys() & {"padding", "strides", "data_format"}):
                raise ValueError(
                    f"Conv2D{args} is Keras 1's form for a kernel's rows and columns, but "
                    f"{given[0]} is a keyword of Keras 2. Pass kernel_size and strides by name."
                )
            args = (args[0], args[1:])
        super().__init__(*args, **kwargs)


StandaloneConv2D.__name__ = "Conv2D"  # Layers are named, and saved, by it.


def _rename(kwargs: Mapping[str, Any], keywords: Mapping[str, str]) -> dict[str, Any]:
    for old, new in keywords.items():
        if old in kwargs and new in kwargs:
            raise TypeError(f"{old} is the old name of {new}, so pass only one. Received: both")
    return {keywords.get(name, name): value for name, value in kwargs.items()}


def _renaming(keywords: Mapping[str, str]) -> Callable[..., Any]:
    return lambda stock, *args, **kwargs: stock(*args, **_rename(kwargs, keywords))


def _choosing_functional(new: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``Model.__new__``, which picks a class by the keywords, to know Keras 1's too."""

    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        return new(cls, *args, **(_rename(kwargs, _MODEL) if cls is training.Model else kwargs))

    return __new__


def _join_kernel_size(stock: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    """Make Keras 1's rows and columns a ``kernel_size``, if a keyword shows a call of Keras 1."""
    if "nb_row" in kwargs and "nb_col" in kwargs:
        kwargs["kernel_size"] = kwargs.pop("nb_row"), kwargs.pop("nb_col")
    elif len(args) == 3 and isinstance(args[1], int) and kwargs.keys() & _CONVOLUTION_2D:
        args = (args[0], args[1:])
    stock(self, *args, **kwargs)
