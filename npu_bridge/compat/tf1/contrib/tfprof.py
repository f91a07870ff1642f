"""``tf.contrib.tfprof``, which became ``tf.profiler``."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

SUBMODULES = {"model_analyzer": __name__}

_options = tf.profiler.ProfileOptionBuilder

FLOAT_OPS_OPTIONS = _options.float_operation()
TRAINABLE_VARS_PARAMS_STAT_OPTIONS = _options.trainable_variables_parameter()


def print_model_analysis(
    graph: tf.Graph,
    run_meta: tf.RunMetadata | None = None,
    op_log: Any = None,
    tfprof_cmd: str = "scope",
    tfprof_options: dict[str, Any] = TRAINABLE_VARS_PARAMS_STAT_OPTIONS,
) -> Any:
    return tf.profiler.profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)
