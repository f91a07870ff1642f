"""Checkpoints that survive a kill at any moment."""

from __future__ import annotations

import functools
import os
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat.tf1 import internals
from npu_bridge.distributed import ranks
from npu_bridge.training import checkpoints


class NPUCheckpointSaverHook(tf.train.CheckpointSaverHook):
    """A ``CheckpointSaverHook`` that never overwrites the checkpoint it resumed from.

    The stock hook saves as soon as its session exists, so it rewrites the newest checkpoint in
    place. Of the ranks that share a folder, only the first to reach a step writes it.
    """

    @functools.wraps(tf.train.CheckpointSaverHook.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._listeners: list[Any] = list(self._listeners)  # Estimator appends to it.

    def begin(self) -> None:
        super().begin()
        weights = tf.trainable_variables() if ranks.get_rank_size() > 1 else []
        with tf.name_scope("checkpoint"):
            self._has_nan = [tf.reduce_any(tf.is_nan(w)) for w in weights if w.dtype.is_floating]
        self._had_nan = True  # A NaN in the initial weights is not a failure.

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        checkpoints.remove_leftovers(self._checkpoint_dir)
        saver = self._get_saver()
        # Only the scaffold's saver is told of earlier checkpoints, and so deletes old ones.
        state = tf.train.get_checkpoint_state(self._checkpoint_dir)
        if state is not None and not saver.last_checkpoints:
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        super().after_create_session(session, coord)

    def _save(self, session: tf.Session, step: int) -> bool:
        """Save `step`, and return whether a listener wants training to stop."""
        had_nan = self._had_nan
        self._had_nan = bool(self._has_nan) and any(session.run(self._has_nan))
        if self._had_nan and not had_nan:
            # Another rank's NaN loss raises only there, but its gradients have come here.
            log.warn(f"The weights have become NaN, so step {step} is not saved.")
            return False
        for listener in self._listeners:
            listener.before_save(session, step)
        # The listeners run outside the lock, since they may run collectives.
        with checkpoints.locking(self._checkpoint_dir):
            self._write_unless_there(session, step)
        return any([listener.after_save(session, step) for listener in self._listeners])  # noqa: C419

    def _write_unless_there(self, session: tf.Session, step: int) -> None:
        prefix, saver = f"{self._save_path}-{step}", self._get_saver()
        state = tf.train.get_checkpoint_state(self._checkpoint_dir)
        latest = tf.train.latest_checkpoint(self._checkpoint_dir)
        if latest is None or os.path.abspath(latest) != os.path.abspath(prefix):
            tf.logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
            saver.save(session, self._save_path, step, write_meta_graph=self._save_graph_def)
            event = tf.SessionLog(status=tf.SessionLog.CHECKPOINT, checkpoint_path=self._save_path)
            self._summary_writer.add_session_log(event, step)
            return
        if latest not in saver.last_checkpoints:  # Another rank has written it.
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        if self._save_graph_def and not tf.gfile.Exists(f"{prefix}.meta"):
            saver.export_meta_graph(f"{prefix}.meta")  # It is written last.


def saves_everything(saver: Any) -> bool:
    """Whether `saver` covers all the global variables of the default graph."""
    if (given := internals.variables_given_to(saver)) is None:
        return True
    listed = tf.nest.flatten(given)
    if not all(isinstance(item, (tf.compat.v2.Variable, tf.Tensor)) for item in listed):
        return True  # Its author has taken charge of what is saved, and how.
    return {item.name for item in listed} >= {variable.name for variable in tf.global_variables()}
