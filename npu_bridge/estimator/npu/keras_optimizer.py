"""The Keras form of gradient averaging."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.optimizers.averaging import npu_distributed_optimizer_wrapper


class KerasDistributeOptimizer(tf.keras.optimizers.Optimizer):
    """Has the Keras `optimizer` average its gradients over the ranks.

    All state is the inner optimizer's, so callbacks that set ``lr`` reach it.
    """

    _optimizer: Any

    def __init__(self, optimizer: Any, name: str = "NpuKerasOptimizer", **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self._optimizer = npu_distributed_optimizer_wrapper(optimizer)

    def get_updates(self, loss: tf.Tensor, params: list[tf.Variable]) -> list[Any]:
        return self._optimizer.get_updates(loss, params)

    def get_gradients(self, loss: tf.Tensor, params: list[tf.Variable]) -> list[Any]:
        return self._optimizer.get_gradients(loss, params)

    def minimize(self, *args: Any, **kwargs: Any) -> tf.Operation:
        return self._optimizer.minimize(*args, **kwargs)

    def apply_gradients(self, *args: Any, **kwargs: Any) -> tf.Operation:
        return self._optimizer.apply_gradients(*args, **kwargs)

    def _create_all_weights(self, var_list: list[tf.Variable]) -> None:
        self._optimizer._create_all_weights(var_list)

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
        if not name.startswith("_") and inner is not None and hasattr(inner, name):
            setattr(inner, name, value)
        else:
            super().__setattr__(name, value)


# So that load_model() finds the class that a saved model names.
tf.keras.utils.get_custom_objects()[KerasDistributeOptimizer.__name__] = KerasDistributeOptimizer
