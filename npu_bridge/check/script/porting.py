"""Reports the steps of a port that a script may omit here, but not on a card."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.report.protocol import TO_PORT
from npu_bridge.compat import sources, tf1
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.launch import dialect


def of_session(config: tf.ConfigProto, has_import: bool) -> Iterator[Finding]:
    """Yield the findings for a session that is being opened on the device."""
    if not has_import:
        yield Finding(
            "no-import",
            WARNING,
            "The script never imports npu_bridge. On a card only that import loads the adapter, "
            "and without it the NpuOptimizer entry does nothing.",
            "Add: from npu_bridge.npu_init import *",
            locations.line_naming("NpuOptimizer"),
        )
    rewrites = config.graph_options.rewrite_options
    if rewrites.remapping != rewrites.OFF and not _is_opened_by_npu_estimator():
        yield Finding(
            "remapping",
            WARNING,
            "The session leaves remapping on, which fuses ops into ones that a card lacks.",
            "Set config.graph_options.rewrite_options.remapping = RewriterConfig.OFF, or pass the "
            "config through npu_config_proto.",
            locations.line_naming("NpuOptimizer"),
        )


def is_eager_script() -> bool:
    """Whether the script is for TensorFlow 2, also if it is not ported and so runs with 1."""
    if not tf1.is_enabled():
        return tf.executing_eagerly_outside_functions()
    signs = sources.of_running_script()
    is_ported = signs.adapter_1 or signs.imports_npu_device
    return signs.is_plainly_version_2() and not is_ported and dialect.requested() != 1


def device_not_opened(line: SourceLine | None) -> Finding:
    return Finding(
        "no-device",
        ERROR,
        "This TensorFlow 2 script has not opened the device, so it runs on the host, unchecked.",
        "Port it with npu-bridge convert. By hand, import npu_device, and call "
        "npu_device.open().as_default() before the model is built.",
        line,
    )


def no_function() -> Finding:
    message = (
        "The script has opened the device, but has called no tf.function, so nothing ran there."
    )
    remedy = "Put the step in a tf.function, or use Keras's fit, evaluate or predict."
    return Finding("no-device", ERROR, message, remedy)


def eager_training(line: SourceLine | None, is_all: bool) -> Finding:
    """Report eager training. `is_all` says that no training step has run on the device."""
    return Finding(
        "not-trained" if is_all else "no-device",
        ERROR if is_all else WARNING,
        "The script trains eagerly here. Eager ops run on a card's host, so that is unchecked.",
        "Put the step in a tf.function, and leave run_eagerly off.",
        line,
    )


def training_on_host(line: SourceLine | None) -> Finding:
    if tf1.is_enabled() and is_eager_script():
        return device_not_opened(line)
    message = "The script trains in a session that is not on the device, so that is unchecked."
    return Finding("no-device", ERROR, message, TO_PORT, line)


def _is_opened_by_npu_estimator() -> bool:
    """Whether an `NPUEstimator` is on the stack. The script does not write its config."""
    from npu_bridge.training.estimator import NPUEstimator  # An eager script never needs it.

    frames = (frame for frame, _ in traceback.walk_stack(None))
    methods = (frame for frame in frames if frame.f_code.co_varnames[:1] == ("self",))
    return any(issubclass(type(frame.f_locals.get("self")), NPUEstimator) for frame in methods)
