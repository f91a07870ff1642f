"""The calls that the vendor's conversion tool writes into a Keras script to broadcast weights."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow.compat.v2 as tf

from npu_bridge import log
from npu_bridge.eager.distribute import broadcast, is_distributed

_already_broadcast: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    """Copies the model's variables from `root_rank` before the first batch.

    A model that the first batch builds is copied after that batch.
    """

    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank = root_rank
        self.broadcast_done = False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self.broadcast_done or not (is_distributed() and self.model.built):
            return
        log.warn_once(
            "NPUBroadcastGlobalVariablesCallback broadcasts here, but not on a card, where the "
            "ranks would start from different weights. Call npu_device.distribute.broadcast."
        )
        broadcast(self.model.weights, self.root_rank)
        self.broadcast_done = True

    on_train_batch_end = on_train_batch_begin


def npu_callbacks_append(callbacks_list: Iterable[Any] | None = ()) -> list[Any]:
    """Return the callbacks, followed by one that broadcasts from rank 0."""
    return [*(callbacks_list or ()), NPUBroadcastGlobalVariablesCallback(0)]


def broadcast_keras_model(model: Any, root_rank: int = 0) -> Any:
    """Broadcast a built model's trainable variables from rank 0, and return the model."""
    if is_distributed():
        if root_rank != 0:
            log.warn_once("broadcast_keras_model ignores root_rank and takes 0, as on a card.")
        if model.built:
            _broadcast_once(model.trainable_variables)
        else:
            log.warn_once("broadcast_keras_model has no effect on a model that is not built yet.")
    return model


def npu_broadcast_scope_wrapper(strategy: Any) -> Any:
    """Make the strategy's ``scope`` end by broadcasting the trainable variables made in it."""
    stock_scope = strategy.scope

    @contextlib.contextmanager
    def scope() -> Iterator[Any]:
        made = []

        def record(create: Callable[..., Any], **kwargs: Any) -> Any:
            made.append(create(**kwargs))
            return made[-1]

        with stock_scope() as entered, tf.variable_creator_scope(record):
            yield entered
        if made and is_distributed():
            with tf.init_scope():
                _broadcast_once([variable for variable in made if variable.trainable])

    strategy.scope = scope
    return strategy


def _broadcast_once(variables: Iterable[Any]) -> None:
    new = {id(each): each for each in variables if id(each) not in _already_broadcast}
    broadcast(list(new.values()))
    _already_broadcast.update(new)
