"""Keras callbacks."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed import collectives, ranks
from npu_bridge.tf1.internals import initialized_keras_variables


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    """Copies every initialized Keras variable from `root_rank`, before the first batch."""

    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank = ranks.check_rank("root_rank", root_rank, ranks.WORLD)
        self.broadcast_done = False

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done and ranks.get_rank_size() > 1:
            session = tf.keras.backend.get_session()
            variables = initialized_keras_variables()
            session.run(collectives.broadcast_variables(variables, self.root_rank))
        self.broadcast_done = True
