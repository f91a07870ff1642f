"""``NPUEstimator``: an Estimator whose every run takes place on the emulated device."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine, log, runtime
from npu_bridge.base.messages import show
from npu_bridge.distributed import ranks
from npu_bridge.options import append_to_config_proto, check_checkpoint_interval
from npu_bridge.training import checkpoints, warm_start
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook, gather_from_ranks
from npu_bridge.training.hooks.checkpoint import NPUCheckpointSaverHook, saves_everything
from npu_bridge.training.hooks.loop import StopLoopAtStepHook
from npu_bridge.training.host_call import attach_host_call
from npu_bridge.training.run_config import NPURunConfig

Hooks = list[tf.train.SessionRunHook]


class NPUEstimator(tf.estimator.Estimator):
    """A ``tf.estimator.Estimator`` on the emulated NPU.

    With ``iterations_per_loop=N`` in `config`, one ``Session.run`` takes N training steps, and
    hooks run once per loop. The loop size does not change the results.

    It only puts the options into its sessions' config. `engine.install` has patched ``Session``
    to run on the device when it finds them there.

    Args:
        model_fn: As for ``Estimator``.
        model_dir: Where checkpoints go. If `config` names one too, the two must be equal. If
            neither does, a new folder is made in the working directory.
        config: An `NPURunConfig`.
        params: Passed to `model_fn` and to input functions.
        job_start_file: A JSON file whose ``local_checkpoint_dir`` is warm-started from.
        warm_start_from: A checkpoint, a SavedModel or ``WarmStartSettings``. The default is the
            job's checkpoint folder (``LOCAL_CHECKPOINT_DIR``), else ``RESTORE_FROM``.
    """

    _session_config: tf.ConfigProto

    def __init__(
        self,
        model_fn: Callable[..., tf.estimator.EstimatorSpec] | None = None,
        model_dir: str | os.PathLike[str] | None = None,
        config: NPURunConfig | None = None,
        params: Any = None,
        job_start_file: str | os.PathLike[str] | None = "",
        warm_start_from: Any = None,
    ) -> None:
        if not isinstance(config, NPURunConfig):
            raise ValueError(f"config must be an NPURunConfig. Received: {show(config)}")
        check_checkpoint_interval(config.save_checkpoints_secs)
        self._npu_options = config.npu_options
        if not model_dir and not config.model_dir:
            model_dir = _new_model_dir()
        if isinstance(warm_start_from, os.PathLike):
            warm_start_from = os.fspath(warm_start_from)
        super().__init__(
            model_fn,
            model_dir,
            config,
            params,
            warm_start_from or warm_start.warm_start_source(job_start_file),
        )
        session_config = tf.ConfigProto()
        session_config.CopyFrom(self._session_config)
        append_to_config_proto(self._npu_options, session_config)
        self._session_config = session_config

    @property
    def device(self) -> runtime.Device:
        """The emulated device that this estimator runs on."""
        return runtime.get_device(runtime.select_device_id(self._npu_options.session_device_id))

    @property
    def stream(self) -> runtime.Stream:
        """The stream on which calls from this thread run."""
        return self.device.current_stream()

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Hooks | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: list[tf.train.CheckpointSaverListener] | None = None,
    ) -> NPUEstimator:
        """Train as ``Estimator.train`` does. All ranks resume from rank 0's checkpoint."""
        if self._saves_checkpoints():
            checkpoints.remove_leftovers(self._model_dir)
        if self._broadcasts() and steps is None and max_steps is not None and max_steps > 0:
            has_saved = self.latest_checkpoint() is not None
            step = int(self.get_variable_value(tf.GraphKeys.GLOBAL_STEP)) if has_saved else 0
            saved_steps = gather_from_ranks(step, "saved step", self._npu_options.hccl_timeout)
            if saved_steps[0] >= max_steps:
                tf.logging.info("Skipping training since max_steps has already saved.")
                return self
            hooks, max_steps = [*(hooks or ()), tf.train.StopAtStepHook(last_step=max_steps)], None
        return super().train(input_fn, hooks, steps, max_steps, saving_listeners)

    def _broadcasts(self) -> bool:
        return ranks.get_rank_size() > 1 and not self._config.horovod_mode

    def _assert_members_are_not_overridden(self) -> None:
        """Skip Estimator's check that no subclass overrides its members."""

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        try:
            return attach_host_call(super()._call_model_fn(features, labels, mode, config))
        except ValueError as error:
            is_wrong_type = str(error) == "model_fn should return an EstimatorSpec."
            if is_wrong_type and mode != tf.estimator.ModeKeys.PREDICT:
                raise RuntimeError(
                    f"model_fn must return an EstimatorSpec or an NPUEstimatorSpec in {mode} mode."
                ) from None
            raise

    def _train_with_estimator_spec(
        self,
        estimator_spec: tf.estimator.EstimatorSpec,
        worker_hooks: Hooks,
        hooks: Hooks,
        global_step_tensor: tf.Variable,
        saving_listeners: list[tf.train.CheckpointSaverListener],
    ) -> Any:
        spec = estimator_spec
        given = [*worker_hooks, *hooks, *spec.training_hooks, *spec.training_chief_hooks]
        if self._saves_checkpoints() and not _of_type(given, tf.train.CheckpointSaverHook):
            saver_hook = self._checkpoint_hook(spec.scaffold)
            spec = spec._replace(training_chief_hooks=(saver_hook, *spec.training_chief_hooks))
        if self._broadcasts():  # Ahead of every hook that reads the global step.
            broadcast = NPUBroadcastGlobalVariablesHook(0)
            spec = spec._replace(training_chief_hooks=(broadcast, *spec.training_chief_hooks))

        loop_size = self._npu_options.iterations_per_loop
        if loop_size > 1:
            # The loss is part of the step: a stock Estimator computes it each time, and updates
            # may depend on it alone.
            loop_op = engine.make_loop_op([spec.train_op, spec.loss], whole_step=True)
            spec = spec._replace(train_op=loop_op)
            if stop_hooks := _of_type(given, tf.train.StopAtStepHook):
                hooks = [*hooks, StopLoopAtStepHook(loop_size, stop_hooks)]
        return super()._train_with_estimator_spec(
            spec, worker_hooks, hooks, global_step_tensor, saving_listeners
        )

    def _saves_checkpoints(self) -> bool:
        return bool(self._config.save_checkpoints_steps or self._config.save_checkpoints_secs)

    def _checkpoint_hook(self, scaffold: tf.train.Scaffold) -> NPUCheckpointSaverHook:
        config = self._config
        source: dict[str, Any] = {"scaffold": scaffold}
        if scaffold.saver is not None and not saves_everything(scaffold.saver):
            # Ascend scripts give such a saver to restore with. A card still saves everything.
            source = {
                "saver": tf.train.Saver(
                    sharded=True,
                    max_to_keep=config.keep_checkpoint_max,
                    keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
                    save_relative_paths=True,
                )
            }
        return NPUCheckpointSaverHook(
            self._model_dir,
            config.save_checkpoints_secs or None,
            config.save_checkpoints_steps or None,
            save_graph_def=config.checkpoint_save_graph_def,
            **source,
        )


def _of_type(hooks: Hooks, kind: type) -> Hooks:
    return [hook for hook in hooks if isinstance(hook, kind)]


def _new_model_dir() -> str:
    model_dir = os.path.abspath(f"model_dir_{secrets.token_hex(5)}")
    log.warn(f"No model_dir was given, so checkpoints go to {model_dir}.")
    return model_dir
