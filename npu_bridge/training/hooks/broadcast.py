"""Makes the ranks start from one state, and end together."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import engine, log
from npu_bridge.distributed import collectives, job, ranks
from npu_bridge.distributed.errors import CollectiveError


def gather_from_ranks(number: int, what: str, timeout: int | None = None) -> list[int]:
    """Return each rank's `number`. `what` names it in errors."""
    collective = {"kind": "allgather", "members": ranks.members(ranks.WORLD), "place": what}
    (numbers,) = job.current().run(collective, what, [np.array([number], np.int64)], timeout)
    return numbers.tolist()


class NPUBroadcastGlobalVariablesHook(tf.train.SessionRunHook):
    """Copies the trainable variables from `root_rank` once the session exists.

    If the ranks have restored different steps, it copies every global variable. `index` is
    ignored.

    When one rank's session ends, for example because its input has run out, the other ranks stop
    as if their own input had. So all keep the steps that they took together.
    """

    def __init__(self, root_rank: int | None = None, index: int | None = None) -> None:
        self._root_rank = ranks.check_rank("root_rank", root_rank or 0, ranks.WORLD)

    def begin(self) -> None:
        if ranks.get_rank_size() > 1:
            self._step = tf.train.get_global_step()
            self._copy_weights, self._copy_all = (
                collectives.broadcast_variables(variables, self._root_rank)
                for variables in (self._always_copied(), tf.global_variables())
            )

    def _always_copied(self) -> list[tf.Variable]:
        return tf.trainable_variables()

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        if ranks.get_rank_size() == 1:
            return
        device = engine.device_session(session)
        self._timeout = None if device is None else device.options.hccl_timeout
        step = 0 if self._step is None else int(session.run(self._step))
        steps = gather_from_ranks(step, "restored step", self._timeout)
        session.run(self._copy_weights if len(set(steps)) == 1 else self._copy_all)
        # Ranks that train apart from here on need not wait for each other.
        steps_together = not collectives.kinds_in(session.graph) <= {"broadcast"}
        self._ends_together = any(gather_from_ranks(steps_together, "lockstep", self._timeout))

    def end(self, session: tf.Session) -> None:
        if ranks.get_rank_size() > 1 and self._ends_together:
            leave = {"kind": "leave", "members": ranks.members(ranks.WORLD)}
            try:
                job.current().run(leave, "end of training", [], self._timeout)
            except CollectiveError as error:  # The hooks that follow have yet to save.
                log.warn(str(error))
