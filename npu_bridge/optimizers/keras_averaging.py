"""Gradient averaging for Keras optimizers, which survives saving and loading a model."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat import patches
from npu_bridge.compat.patches import When, patch
from npu_bridge.compat.tf1 import internals
from npu_bridge.compat.tf1.optimizer_wrapper import SavedAsInner
from npu_bridge.distributed import ranks
from npu_bridge.optimizers.averaging import averages, npu_distributed_optimizer_wrapper

_AVERAGES = "npu_averages_gradients"


class KerasDistributeOptimizer(SavedAsInner, tf.keras.optimizers.Optimizer):
    """Has the Keras `optimizer` average its gradients over the ranks.

    All state is the inner optimizer's, so callbacks that set ``lr`` reach it.
    """

    _optimizer: Any

    def __init__(self, optimizer: Any, name: str = "NpuKerasOptimizer", **kwargs: Any) -> None:
        inner = npu_distributed_optimizer_wrapper(optimizer)
        SavedAsInner.__init__(self, inner)
        tf.keras.optimizers.Optimizer.__init__(self, name, **kwargs)
        self._optimizer = inner

    def get_updates(self, loss: tf.Tensor, params: list[tf.Variable]) -> list[Any]:
        return self._optimizer.get_updates(loss, params)

    def get_gradients(self, loss: tf.Tensor, params: list[tf.Variable]) -> list[Any]:
        return self._optimizer.get_gradients(loss, params)

    def minimize(self, *args: Any, **kwargs: Any) -> tf.Operation:
        return self._optimizer.minimize(*args, **kwargs)

    def apply_gradients(self, *args: Any, **kwargs: Any) -> tf.Operation:
        return self._optimizer.apply_gradients(*args, **kwargs)

    def _create_all_weights(self, var_list: list[tf.Variable]) -> None:
        internals.create_slots(self._optimizer, var_list)

    @property
    def weights(self) -> list[tf.Variable]:
        return self._optimizer.weights

    def variables(self) -> list[tf.Variable]:
        return self.weights

    @property
    def iterations(self) -> tf.Variable:
        return self._optimizer.iterations

    @iterations.setter
    def iterations(self, variable: tf.Variable) -> None:
        self._optimizer.iterations = variable

    def get_config(self) -> dict[str, Any]:
        return {"name": self._name, "optimizer": tf.keras.optimizers.serialize(self._optimizer)}

    @classmethod
    def from_config(
        cls, config: dict[str, Any], custom_objects: Any = None
    ) -> KerasDistributeOptimizer:
        inner = tf.keras.optimizers.deserialize(config["optimizer"], custom_objects)
        return cls(inner, config["name"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get("_optimizer")
        # hasattr would read `iterations`, and so create it.
        if not name.startswith("_") and inner is not None and name in dir(inner):
            setattr(inner, name, value)
        else:
            super().__setattr__(name, value)


def _save_averaging(stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    """Record whether the optimizer averages, under a key that Keras itself ignores."""
    metadata = stock(model, *args, **kwargs)
    if "training_config" in metadata:
        metadata["training_config"][_AVERAGES] = averages(model.optimizer)
    return metadata


def _restore_averaging(stock: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
    arguments = stock(config, *args, **kwargs)
    optimizer = arguments["optimizer"]
    if config.get(_AVERAGES):
        npu_distributed_optimizer_wrapper(optimizer)
    elif ranks.get_rank_size() > 1 and not isinstance(optimizer, KerasDistributeOptimizer):
        log.warn_once(
            "The optimizer of a loaded model does not average its gradients over the ranks. To "
            "train the model, call npu_distributed_optimizer_wrapper(model.optimizer) first."
        )
    return arguments


def loading_as_averaging() -> AbstractContextManager[None]:
    """Make the optimizer of each model loaded inside this context average its gradients."""

    def averaging(stock: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
        return stock(config | {_AVERAGES: True}, *args, **kwargs)

    return patches.wrapped(internals.keras_saving(), "compile_args_from_training_config", averaging)


def _load_with_optimizer(stock: Callable[..., Any], path: str, *args: Any, **kwargs: Any) -> Any:
    """Load a SavedModel with its averaging optimizer's state, which Keras would drop."""
    model = stock(path, *args, **kwargs)
    optimizer = getattr(model, "optimizer", None)
    if isinstance(optimizer, KerasDistributeOptimizer) or averages(optimizer):
        internals.create_slots(optimizer, model.trainable_variables)
        model.load_weights(os.path.join(path, "variables", "variables")).expect_partial()
    return model


@patch(
    When.DEVICE,
    "Keras's saving and loading of a model",
    "Keep an optimizer that averages, with its state",
)
def install() -> None:
    """Have Keras save and load an optimizer that averages."""
    tf.keras.utils.get_custom_objects()["KerasDistributeOptimizer"] = KerasDistributeOptimizer
    patches.wrap(internals.keras_saving("saved_model.load"), "load", _load_with_optimizer)
    patches.wrap(internals.keras_saving(), "model_metadata", _save_averaging)
    patches.wrap(internals.keras_saving(), "compile_args_from_training_config", _restore_averaging)
