"""The base of optimizers that add a step to another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.trackable.base import Trackable
from tensorflow.python.trackable.base_delegate import DelegatingTrackableMixin

from npu_bridge.base.messages import show

GradsAndVars = Iterable[tuple[Any, Any]]


class SavedAsInner(DelegatingTrackableMixin):
    """Checkpoints a wrapper as its inner optimizer, so that each loads the other's checkpoint."""

    def __init__(self, inner: Any) -> None:
        # A script's own wrapper may never have called its base's __init__.
        is_blank = isinstance(inner, tf.train.Optimizer) and not hasattr(inner, "_non_slot_dict")
        is_saved = isinstance(inner, Trackable) and not is_blank
        DelegatingTrackableMixin.__init__(self, inner if is_saved else Trackable())
        self.__inner = inner

    def get_slot(self, *args: Any, **kwargs: Any) -> tf.Variable | None:
        return self.__inner.get_slot(*args, **kwargs)

    def get_slot_names(self) -> list[str]:
        return self.__inner.get_slot_names() if hasattr(self.__inner, "get_slot_names") else []

    def _create_or_restore_slot_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.__inner._create_or_restore_slot_variable(*args, **kwargs)


class _FromKeras:
    """Gives a Keras optimizer the two methods of a ``tf.train`` one."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def compute_gradients(self, loss: Any, var_list: Any = None, **_: Any) -> list[tuple[Any, Any]]:
        variables = list(tf.trainable_variables() if var_list is None else var_list)
        # Through its own method, in which it may average over ranks.
        return list(zip(self._optimizer.get_gradients(loss, variables), variables, strict=True))

    def apply_gradients(self, pairs: GradsAndVars, global_step: Any, name: str | None) -> Any:
        update = self._optimizer.apply_gradients(pairs, name)
        if global_step is None:
            return update
        with tf.control_dependencies([update]):
            return tf.group(tf.assign_add(global_step, 1))


class OptimizerWrapper(SavedAsInner, tf.train.Optimizer):
    """Passes everything on to `opt`. Subclasses change a part."""

    def __init__(self, opt: tf.train.Optimizer, name: str | None = None) -> None:
        if not hasattr(opt, "apply_gradients"):
            raise TypeError(f"The optimizer must be a tf.train.Optimizer. Received: {show(opt)}")
        self._opt = self._optimizer = opt  # Scripts' subclasses use both names.
        SavedAsInner.__init__(self, opt)
        tf.train.Optimizer.__init__(self, use_locking=False, name=name or type(self).__name__)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._inner().compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: GradsAndVars, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        return self._inner().apply_gradients(grads_and_vars, global_step, name)

    def _inner(self) -> Any:
        is_from_keras = isinstance(self._opt, tf.keras.optimizers.Optimizer)
        return _FromKeras(self._opt) if is_from_keras else self._opt

    def variables(self) -> list[tf.Variable]:
        return self._opt.variables()

    def __getattr__(self, name: str) -> Any:
        # TensorFlow probes for its own bookkeeping, which each optimizer must keep apart.
        if name == "_opt" or name.startswith(("__", "_self_")):
            raise AttributeError(name)
        return getattr(self._opt, name)
