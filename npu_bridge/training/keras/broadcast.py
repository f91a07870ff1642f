"""The Keras callback that starts all ranks from the same weights."""

from __future__ import annotations

import itertools
import zlib
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat.tf1 import internals
from npu_bridge.distributed import collectives, ranks
from npu_bridge.training.hooks.broadcast import gather_from_ranks


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    """Copies the model and its optimizer from `root_rank`, before the first batch.

    The root may have loaded its model while the others built theirs. Keras's other variables, such
    as a second model's, are copied too if all ranks have the same.
    """

    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank = ranks.check_rank("root_rank", root_rank, ranks.WORLD)
        self.broadcast_done = False

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done and ranks.get_rank_size() > 1:
            session = tf.keras.backend.get_session()
            variables = _state_of(self.model) if self.model is not None else []
            own = {variable.ref() for variable in variables}
            others = [v for v in internals.initialized_keras_variables() if v.ref() not in own]
            # Keras may have initialized some in a session that the script has since replaced.
            exists = session.run([tf.is_variable_initialized(variable) for variable in others])
            others = list(itertools.compress(others, exists))
            layout = repr([(variable.dtype.name, variable.shape.as_list()) for variable in others])
            if len(set(gather_from_ranks(zlib.crc32(layout.encode()), "Keras's variables"))) == 1:
                variables += others
            elif any(variable.trainable for variable in others):
                log.warn_once("The ranks have different Keras models, so only this one is copied.")
            session.run(collectives.broadcast_variables(variables, self.root_rank))
        self.broadcast_done = True


def _state_of(model: Any) -> list[tf.Variable]:
    """The model's and its optimizer's variables, in an order that is the same on every rank."""
    optimizer, state = model.optimizer, list(model.weights)
    if isinstance(optimizer, tf.keras.optimizers.Optimizer):
        state += [*optimizer.weights, *internals.keras_optimizer_settings(optimizer)]
    elif hasattr(optimizer, "optimizer"):  # Keras's wrapper of a tf.train optimizer.
        state += [optimizer.iterations, *optimizer.optimizer.variables()]
    variables = (item for item in state if isinstance(item, tf.compat.v2.Variable))
    return list({variable.ref(): variable for variable in variables}.values())
