"""Makes the ranks start from one state."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.distributed import collectives, job, ranks


def steps_of_all_ranks(step: int, timeout: int | None) -> list[int]:
    collective = {"kind": "allgather", "members": ranks.members(ranks.WORLD)}
    (steps,) = job.current().run(collective, "restored step", [np.array([step], np.int64)], timeout)
    return steps.tolist()


class NPUBroadcastGlobalVariablesHook(tf.train.SessionRunHook):
    """Copies the trainable variables from `root_rank` once the session exists.

    If the ranks have restored different steps, it copies every global variable. `index` is this
    process's rank, which is known without it.
    """

    def __init__(self, root_rank: int | None = None, index: int | None = None) -> None:
        self._root_rank = ranks.check_rank("root_rank", root_rank or 0, ranks.WORLD)

    def begin(self) -> None:
        if ranks.get_rank_size() > 1:
            self._step = tf.train.get_global_step()
            self._copy_weights, self._copy_all = (
                collectives.broadcast_variables(variables, self._root_rank)
                for variables in (tf.trainable_variables(), tf.global_variables())
            )

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        if ranks.get_rank_size() == 1:
            return
        device = engine.device_session(session)
        step = 0 if self._step is None else int(session.run(self._step))
        steps = steps_of_all_ranks(step, None if device is None else device.options.hccl_timeout)
        session.run(self._copy_weights if len(set(steps)) == 1 else self._copy_all)
