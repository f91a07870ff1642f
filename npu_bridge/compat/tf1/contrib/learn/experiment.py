"""``Experiment``, the forerunner of ``train_and_evaluate``, for one process and an Estimator."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be


def make_export_strategy(
    serving_input_fn: Callable[[], Any],
    default_output_alternative_key: str | None = None,
    assets_extra: dict[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
) -> tf.estimator.Exporter:
    return tf.estimator.LatestExporter(
        "Servo", serving_input_fn, assets_extra, as_text, exports_to_keep
    )


def replace_monitors_with_hooks(
    monitors_or_hooks: Sequence[Any] | None, estimator: Any
) -> list[Any]:
    """Check that every item is a hook, since monitors are not provided, and return them."""
    hooks = list(monitors_or_hooks or ())
    for hook in hooks:
        if not isinstance(hook, tf.train.SessionRunHook):
            raise TypeError(must_be("Each of monitors_or_hooks", "a SessionRunHook", hook))
    return hooks


@dataclasses.dataclass
class Experiment:
    """Trains, evaluates and exports an Estimator. The delays have no effect in one process."""

    estimator: Any
    train_input_fn: Callable[..., Any]
    eval_input_fn: Callable[..., Any]
    eval_metrics: None = None
    train_steps: int | None = None
    eval_steps: int | None = 100
    train_monitors: Sequence[Any] | None = None
    eval_hooks: Sequence[Any] | None = None
    local_eval_frequency: int | None = None
    eval_delay_secs: float = 120
    continuous_eval_throttle_secs: float = 60
    min_eval_frequency: int | None = None
    delay_workers_by_global_step: bool = False
    export_strategies: Any = None
    train_steps_per_iteration: int | None = None

    def __post_init__(self) -> None:
        if self.eval_metrics is not None:
            raise ValueError(must_be("eval_metrics", "None for an Estimator", self.eval_metrics))

    def train(self, delay_secs: float | None = None) -> Any:
        return self._train_until(self.train_steps)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> dict[str, Any]:
        return self.estimator.evaluate(
            self.eval_input_fn, self.eval_steps, self.eval_hooks, name=name or "one_pass"
        )

    def train_and_evaluate(self) -> tuple[dict[str, Any], list[Any]]:
        self.train()
        return self._evaluate_and_export()

    def continuous_train_and_eval(
        self, continuous_eval_predicate_fn: Callable[[Any], bool] | None = None
    ) -> tuple[dict[str, Any] | None, list[Any]]:
        stride = self.train_steps_per_iteration or max((self.train_steps or 10_000) // 10, 1)
        metrics, exports = None, list[Any]()
        step = 0
        if self.estimator.latest_checkpoint():
            step = self.estimator.get_variable_value(tf.GraphKeys.GLOBAL_STEP)
        while self.train_steps is None or step < self.train_steps:
            if continuous_eval_predicate_fn and not continuous_eval_predicate_fn(metrics):
                break
            self._train_until(step + stride)
            metrics, exports = self._evaluate_and_export()
            step = metrics[tf.GraphKeys.GLOBAL_STEP]
        return metrics, exports

    def _train_until(self, step: int | None) -> Any:
        return self.estimator.train(self.train_input_fn, self.train_monitors, max_steps=step)

    def _evaluate_and_export(self) -> tuple[dict[str, Any], list[Any]]:
        metrics, estimator = self.evaluate(), self.estimator
        exports = []
        for exporter in tf.nest.flatten(self.export_strategies or ()):
            folder = os.path.join(estimator.model_dir, "export", exporter.name)
            checkpoint = estimator.latest_checkpoint()
            exports.append(exporter.export(estimator, folder, checkpoint, metrics, True))
        return metrics, exports


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: str | None = None,
    schedule: str | None = None,
    run_config: Any = None,
    hparams: Any = None,
) -> Any:
    """``learn_runner.run``: make the experiment, and call the method that `schedule` names."""
    if (output_dir is None) == (run_config is None):
        raise ValueError("Give either output_dir or run_config.")
    experiment = (
        experiment_fn(output_dir) if run_config is None else experiment_fn(run_config, hparams)
    )
    schedules = ("train_and_evaluate", "train", "evaluate", "continuous_train_and_eval")
    if schedule not in (None, *schedules):
        raise ValueError(must_be("schedule", f"one of {', '.join(schedules)}", schedule))
    return getattr(experiment, schedule or schedules[0])()
